// From coefficients to RGB, with the arithmetic of libjpeg's defaults, so with Pillow's bytes.
#pragma once

#include "image.h"

namespace hvd {

// Transforms `count` blocks into a strip 8 pixels high, and zeroes them. It may do one more, to
// make the count even. Throws Irregular at values so wild that libjpeg's builds disagree on them.
void inverse_dct(int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                 ptrdiff_t stride);

// The same for at most 32 blocks, into a strip of 4, 2 or 1 pixels a block's `side`.
void inverse_dct_reduced(int16_t* blocks, int count, const int16_t* quantiser, int side,
                         uint8_t* strip, ptrdiff_t stride);

// Doubles a row of chroma in width. `far` is the other row nearest to the output's, or null if
// only the width was halved. `sums` has room for count + 34, and `to` for 2 * count + 64.
void double_chroma(const uint8_t* near, const uint8_t* far, int count, uint16_t* sums, uint8_t* to);

// Writes whole vectors of row `y`.
void ycbcr_to_rgb(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, const Planes& to,
                  int y);

}  // namespace hvd
