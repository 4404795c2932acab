// Decoding a region of any other grey or colour JPEG file, where libjpeg-turbo was linked.
#pragma once

#include "bytes.h"

namespace hvd {

#ifdef HVD_LIBJPEG
constexpr bool kHasLibjpeg = true;
#else
constexpr bool kHasLibjpeg = false;
#endif

Planes decode_with_libjpeg(Bytes file, Size size, Rect region, Scratch& scratch);

}  // namespace hvd
