// Output in floating point: saturation and noise without rounding, and a Gaussian pyramid.
#pragma once

#include "image.h"
#include "ops/random.h"

namespace hvd {

struct FloatEdits {
  float saturation = 1, noise_sigma = 0;
  uint32_t noise_seed = 0;
};

inline Size halved(Size size) { return reduced(size, 2); }

// Writes `level_count` tensors of floats, each `halved` from the last.
void write_pyramid(const Planes& image, const FloatEdits& edits, float divisor,
                   uint8_t* const* levels, int level_count, Buffer& spare);

}  // namespace hvd
