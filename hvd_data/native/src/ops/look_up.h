// The end of most pipelines: converting and normalising, as one look-up straight into the batch.
#pragma once

#include "image.h"

namespace hvd {

// Writes a contiguous (3, height, width) tensor. `table` holds 3 x 256 elements of 2, 4 or 8
// bytes, or is null to keep the bytes.
void look_up(const Planes& image, const void* table, int element_bytes, uint8_t* to);

}  // namespace hvd
