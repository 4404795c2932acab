// Colour work, in the arithmetic of Pillow or, with `as_tensor`, of torchvision on bytes.
#pragma once

#include "image.h"

namespace hvd {

Planes adjust_brightness(const Planes& image, float factor, Scratch& scratch);
Planes adjust_contrast(const Planes& image, float factor, bool as_tensor, Scratch& scratch);
Planes adjust_saturation(const Planes& image, float factor, bool as_tensor, Scratch& scratch);
Planes adjust_hue(const Planes& image, float turns, bool as_tensor, Scratch& scratch);
Planes to_grey(const Planes& image, bool as_tensor, Scratch& scratch);
Planes map_bytes(const Planes& image, const uint8_t* tables, Scratch& scratch);
Planes scale_bytes(const Planes& image, float factor, float offset, Scratch& scratch);
Planes shift_hsv(const Planes& image, double hue, double saturation, double value,
                 Scratch& scratch);
Planes solarize(const Planes& image, int threshold, Scratch& scratch);
Planes lighten_shadows(const Planes& image, int added, Scratch& scratch);
Planes posterize(const Planes& image, int bits, Scratch& scratch);
Planes autocontrast(const Planes& image, Scratch& scratch);
Planes adjust_sharpness(const Planes& image, float factor, Scratch& scratch);
Planes equalize(const Planes& image, Scratch& scratch);

}  // namespace hvd
