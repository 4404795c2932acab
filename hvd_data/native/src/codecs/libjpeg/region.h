// Decoding a region of any grey or colour JPEG file with libjpeg-turbo.
//
// It is a library of its own, so that the core loads even where libjpeg is missing, or where
// torchvision has loaded an older one under the same name.
#pragma once

#include "codecs/bytes.h"

// `size` is the image's once reduced. `row` has room for a row of the whole image, as RGB. False at
// any error or warning.
extern "C" __attribute__((visibility("default"))) bool hvd_decode_with_libjpeg(
    hvd::Bytes file, hvd::Size size, int reduction, hvd::Rect region, uint8_t* row,
    const hvd::Planes* to) noexcept;
