// The two Gaussian blurs.
#pragma once

#include "image.h"

namespace hvd {

// torchvision's: a sampled kernel over reflected edges.
Planes kernel_blur(const Planes& image, Size kernel, float sigma, Scratch& scratch);

// Pillow's: three box blurs each way over repeated edges.
Planes box_blur(const Planes& image, float sigma, Scratch& scratch);

}  // namespace hvd
