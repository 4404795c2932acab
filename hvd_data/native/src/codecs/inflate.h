// Decompressing a zlib stream (RFC 1950 and 1951).
#pragma once

#include "codecs/bytes.h"

namespace hvd {

// It has to hold exactly `count` bytes, and be followed by kSlack readable ones.
uint8_t* inflate(Bytes stream, size_t count, Buffer& into);

}  // namespace hvd
