// The end of most pipelines: converting and normalising, as one look-up straight into the batch.
#pragma once

#include "image.h"
#include "request.h"

namespace hvd {

// A rectangle that is painted over the converted image.
struct Patch {
  Rect place;
  int entry;
  bool noise;
  Twister twister;  // torch's, about to draw the noise
};

// A batch is larger than the caches, so stores that bypass them save reading it first. A lone
// sample is read again at once.
enum class Stores { kCached, kBypassing };

// Each writes into a dense tensor of the image's size.
void look_up(const Planes& image, const Ending& ending, uint8_t* to, Stores stores);
void paint(const Patch& patch, Size size, const Ending& ending, uint8_t* to, Buffer& spare);
void write_mask(const Planes& image, const Ending& ending, uint8_t* to);

}  // namespace hvd
