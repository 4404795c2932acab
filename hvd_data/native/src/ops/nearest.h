// Resizing by repeating and dropping pixels, which is all that a mask allows.
#pragma once

#include "image.h"
#include "program.h"

namespace hvd {

inline bool is_nearest(Filter filter) { return filter >= Filter::kNearest; }

// False where torch's own kernels, between which it chooses by size, would pick different pixels.
bool is_certain_nearest(Size from, Size to, Filter filter);

// As the two methods of Resizer.
Rect nearest_region(Size from, Size to, Filter filter, Rect window);
Planes resize_nearest(const Planes& region, Size from, Size to, Filter filter, Rect window,
                      Scratch& scratch);

}  // namespace hvd
