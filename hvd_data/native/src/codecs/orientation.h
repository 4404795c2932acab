// EXIF orientations: reading one, and turning a region upright.
#pragma once

#include "codecs/bytes.h"

namespace hvd {

// 1 to 8 as Pillow would find it, or 0 if the metadata is too odd to be sure of that.
int orientation_of(Bytes exif, Bytes xmp);

Size upright_size(Size stored, int orientation);
Rect stored_region(Rect upright, Size stored, int orientation);
Planes turn_upright(Planes stored, int orientation, Scratch& scratch);

}  // namespace hvd
