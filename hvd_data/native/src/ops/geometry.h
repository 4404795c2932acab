// Moving pixels without changing them.
#pragma once

#include <array>

#include "image.h"
#include "program.h"

namespace hvd {

Planes flip_rows(const Planes& image);
Planes flip_columns(const Planes& image, Scratch& scratch);
Planes transpose(const Planes& image, Scratch& scratch);
void transpose_into(Planes image, Planes to);

// `window` may reach outside the image, on any side.
Planes pad(const Planes& image, Rect window, const Border& border, Scratch& scratch);

// Where position `index` of an endlessly padded line lies within its `length`; -1 for the fill.
inline int padded_source(int index, int length, Padding mode) {
  if (0 <= index && index < length) return index;
  if (mode == Padding::kConstant) return -1;
  if (mode == Padding::kEdge || length == 1) return std::clamp(index, 0, length - 1);
  const int repeats_edge = mode == Padding::kSymmetric, period = 2 * (length - 1 + repeats_edge);
  const int phase = (index % period + period) % period;
  return phase < length ? phase : period - repeats_edge - phase;
}

// Writes row `y` from interleaved grey, grey and alpha, RGB or RGBA.
void split_row(const uint8_t* pixels, int channels, const Planes& to, int y);

}  // namespace hvd
