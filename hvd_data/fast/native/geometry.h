// Moving pixels without changing them.
#pragma once

#include "image.h"
#include "interface.h"

namespace hvd {

Planes flip_rows(const Planes& image);
Planes flip_columns(const Planes& image, Scratch& scratch);
Planes transpose(const Planes& image, Scratch& scratch);
void transpose_into(Planes image, Planes to);

// `window` may reach outside the image, on any side.
Planes pad(const Planes& image, Rect window, Padding mode, const uint8_t* fill, Scratch& scratch);

// Where position `index` of an endlessly padded line lies within its `length`; -1 for the fill.
int padded_source(int index, int length, Padding mode);

// Writes row `y` from interleaved grey, grey and alpha, RGB or RGBA.
void split_row(const uint8_t* pixels, int channels, const Planes& to, int y);

}  // namespace hvd
