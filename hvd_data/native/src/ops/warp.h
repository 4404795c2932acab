// Affine maps, sampled as Pillow's `transform` or torch's `grid_sample` does it.
#pragma once

#include <array>

#include "image.h"
#include "program.h"

namespace hvd {

// From (x, y, 1) in the result to x and y in the input. Pixel n spans n to n + 1.
using Matrix = std::array<double, 6>;

// False where the library would go about it in another way, or round as it pleases.
bool is_certain_warp(const Matrix& matrix, Size from, Size to, const Sampling& sampling);

Planes warp(const Planes& image, const Matrix& matrix, Rect window, const Sampling& sampling,
            Scratch& scratch);

}  // namespace hvd
