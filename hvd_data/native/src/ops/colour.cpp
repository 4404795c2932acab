#include "ops/colour.h"

#include <cmath>

#include "cpu.h"

namespace hvd {
namespace {

struct Pixel {
  int red, green, blue;

  template <class Change>
  Pixel each(Change change) const {
    return {change(red), change(green), change(blue)};
  }
  int most() const { return std::max(red, std::max(green, blue)); }
  int least() const { return std::min(red, std::min(green, blue)); }
};

// `change` has to be free of branches, or the loop is not vectorised.
template <class Change>
Planes map_pixels(const Planes& image, Scratch& scratch, Change change) {
  const Planes to = scratch.next(image.size());
  widely_vectorised([image, to, change] {
    const int width = round_up(to.width, 32);
    for (int y = 0; y < to.height; ++y) {
      const uint8_t *red = image.row(0, y), *green = image.row(1, y), *blue = image.row(2, y);
      uint8_t *to_red = to.row(0, y), *to_green = to.row(1, y), *to_blue = to.row(2, y);
      HVD_INDEPENDENT
      for (int x = 0; x < width; ++x) {
        const Pixel changed = change(Pixel{red[x], green[x], blue[x]});
        to_red[x] = static_cast<uint8_t>(changed.red);
        to_green[x] = static_cast<uint8_t>(changed.green);
        to_blue[x] = static_cast<uint8_t>(changed.blue);
      }
    }
  });
  return to;
}

// `tabulate(channel, table)` says what becomes of each of a channel's 256 values.
template <class Tabulate>
Planes map_channels(const Planes& image, Scratch& scratch, Tabulate tabulate) {
  const Planes to = scratch.next(image.size());
  for (int c = 0; c < 3; ++c) {
    uint8_t table[256];
    tabulate(c, table);
    for (int y = 0; y < to.height; ++y) {
      const uint8_t* row = image.row(c, y);
      std::transform(row, row + to.width, to.row(c, y),
                     [&](uint8_t value) { return table[value]; });
    }
  }
  return to;
}

constexpr auto pillow_grey = [](Pixel p) {
  return (p.red * 19595 + p.green * 38470 + p.blue * 7471 + 0x8000) >> 16;
};
constexpr auto tensor_grey = [](Pixel p) {
  return static_cast<int>(p.red * 0.2989f + p.green * 0.587f + p.blue * 0.114f);
};

template <class Work>
Planes with_grey(bool as_tensor, Work work) {
  return as_tensor ? work(tensor_grey) : work(pillow_grey);
}

int blend(float base, int value, float factor) {
  return std::min(std::max(static_cast<int>(base + factor * (value - base)), 0), 255);
}

Pixel blend(float base, Pixel pixel, float factor) {
  return pixel.each([=](int value) { return blend(base, value, factor); });
}

// The hue in sixths of a turn, from 0 to 6, times the pixel's chroma.
int scaled_hue(Pixel p) {
  const int most = p.most(), chroma = most - p.least();
  const int from_red = p.green - p.blue + (p.green < p.blue ? 6 * chroma : 0);
  const int from_others =
      p.green == most ? 2 * chroma + p.blue - p.red : 4 * chroma + p.red - p.green;
  return p.red == most ? from_red : from_others;
}

Pixel from_hue(float sixths, float value, float chroma, float rounding) {
  return Pixel{5, 3, 1}.each([=](int offset) {
    float phase = sixths + offset;
    phase -= phase >= 6 ? 6.f : 0.f;
    const float depth = std::min(std::max(std::min(phase, 4 - phase), 0.f), 1.f);
    return static_cast<int>(value - chroma * depth + rounding);
  });
}

}  // namespace

Planes adjust_brightness(const Planes& image, float factor, Scratch& scratch) {
  return map_pixels(image, scratch, [=](Pixel p) { return blend(0, p, factor); });
}

Planes adjust_contrast(const Planes& image, float factor, bool as_tensor, Scratch& scratch) {
  return with_grey(as_tensor, [&](auto grey) {
    uint64_t total = 0;
    vectorised([image, grey, &total] {
      for (int y = 0; y < image.height; ++y) {
        const uint8_t *red = image.row(0, y), *green = image.row(1, y), *blue = image.row(2, y);
        uint32_t sum = 0;
        for (int x = 0; x < image.width; ++x) sum += grey(Pixel{red[x], green[x], blue[x]});
        total += sum;
      }
    });
    const double mean = static_cast<double>(total) / image.size().area();
    const float base = as_tensor ? mean : static_cast<int>(mean + 0.5);
    return map_pixels(image, scratch, [=](Pixel p) { return blend(base, p, factor); });
  });
}

Planes adjust_saturation(const Planes& image, float factor, bool as_tensor, Scratch& scratch) {
  return with_grey(as_tensor, [&](auto grey) {
    return map_pixels(image, scratch, [=](Pixel p) { return blend(grey(p), p, factor); });
  });
}

Planes adjust_hue(const Planes& image, float turns, bool as_tensor, Scratch& scratch) {
  if (as_tensor) {
    const float shift = 6 * (turns < 0 ? turns + 1 : turns);
    return map_pixels(image, scratch, [=](Pixel p) {
      const float chroma = p.most() - p.least();
      float sixths = scaled_hue(p) / std::max(chroma, 1.f) + shift;
      sixths -= sixths >= 6 ? 6.f : 0.f;
      // torchvision comes back from floats by truncating 255.999 times the value.
      constexpr float kBack = 255.999f / 255;
      return from_hue(sixths, p.most() * kBack, chroma * kBack, 0);
    });
  }
  // Pillow keeps hue and saturation in a byte each.
  const int shift = static_cast<int>(turns * 255.0);
  return map_pixels(image, scratch, [=](Pixel p) {
    const float value = p.most(), chroma = p.most() - p.least();
    const int hue = static_cast<int>(scaled_hue(p) * 42.5f / std::max(chroma, 1.f));
    const int saturation = static_cast<int>(chroma * 255 / std::max(value, 1.f));
    return from_hue(((hue + shift) & 255) * (6.f / 255), value, value * saturation * (1.f / 255),
                    0.5f);
  });
}

Planes to_grey(const Planes& image, bool as_tensor, Scratch& scratch) {
  return with_grey(as_tensor, [&](auto grey) {
    return map_pixels(image, scratch, [=](Pixel p) { return Pixel{grey(p), grey(p), grey(p)}; });
  });
}

Planes map_bytes(const Planes& image, const uint8_t* tables, Scratch& scratch) {
  return map_channels(image, scratch, [=](int channel, uint8_t* table) {
    std::copy_n(tables + 256 * channel, 256, table);
  });
}

Planes scale_bytes(const Planes& image, float factor, float offset, Scratch& scratch) {
  return map_pixels(image, scratch, [=](Pixel p) {
    return p.each(
        [=](int value) { return std::clamp(static_cast<int>(value * factor + offset), 0, 255); });
  });
}

// As albumentations does it: the shifts are whole, and grey stays grey.
Planes shift_hsv(const Planes& image, double hue, double saturation, double value,
                 Scratch& scratch) {
  const int turn = (static_cast<int>(std::floor(hue)) % 180 + 180) % 180;
  const int richer = static_cast<int>(saturation), lighter = static_cast<int>(value);
  return map_pixels(image, scratch, [=](Pixel p) {
    const float most = p.most(), chroma = p.most() - p.least();
    int own_hue = static_cast<int>(scaled_hue(p) * 30.f / std::max(chroma, 1.f) + 0.5f) + turn;
    own_hue -= own_hue >= 180 ? 180 : 0;
    const int own_saturation = static_cast<int>(chroma * 255 / std::max(most, 1.f) + 0.5f);
    const int rich = std::clamp(own_saturation + (own_saturation ? richer : 0), 0, 255);
    const float light = std::clamp(p.most() + lighter, 0, 255);
    return from_hue(own_hue * (1.f / 30), light, light * rich * (1.f / 255), 0.f);
  });
}

Planes solarize(const Planes& image, int threshold, Scratch& scratch) {
  return map_pixels(image, scratch, [=](Pixel p) {
    return p.each([=](int value) { return value < threshold ? value : 255 - value; });
  });
}

Planes lighten_shadows(const Planes& image, int added, Scratch& scratch) {
  return map_pixels(image, scratch, [=](Pixel p) {
    return p.each([=](int value) { return value < 128 ? std::min(value + added, 255) : value; });
  });
}

Planes posterize(const Planes& image, int bits, Scratch& scratch) {
  const int kept = 0xFF00 >> std::clamp(bits, 0, 8);
  return map_pixels(image, scratch,
                    [=](Pixel p) { return p.each([=](int value) { return value & kept; }); });
}

Planes autocontrast(const Planes& image, Scratch& scratch) {
  return map_channels(image, scratch, [&](int channel, uint8_t* table) {
    uint8_t darkest = 255, brightest = 0;
    vectorised([&] {
      uint8_t least = 255, most = 0;
      for (int y = 0; y < image.height; ++y) {
        const uint8_t* row = image.row(channel, y);
        for (int x = 0; x < image.width; ++x) {
          least = std::min(least, row[x]);
          most = std::max(most, row[x]);
        }
      }
      darkest = least, brightest = most;
    });
    const bool is_flat = darkest == brightest;
    const double scale = is_flat ? 1 : 255.0 / (brightest - darkest);
    const double offset = is_flat ? 0 : -darkest * scale;
    for (int value = 0; value < 256; ++value)
      table[value] = to_byte(static_cast<int>(value * scale + offset));
  });
}

Planes equalize(const Planes& image, Scratch& scratch) {
  return map_channels(image, scratch, [&](int channel, uint8_t* table) {
    size_t counts[256] = {};
    for (int y = 0; y < image.height; ++y) {
      std::for_each_n(image.row(channel, y), image.width, [&](uint8_t value) { ++counts[value]; });
    }
    int brightest = 255;
    while (!counts[brightest]) --brightest;
    const size_t step = (image.size().area() - counts[brightest]) / 255;
    for (size_t value = 0, darker = step / 2; value < 256; darker += counts[value++]) {
      table[value] = static_cast<uint8_t>(step ? std::min<size_t>(darker / step, 255) : value);
    }
  });
}

Planes adjust_sharpness(const Planes& image, float factor, Scratch& scratch) {
  const Planes to = scratch.next(image.size());
  vectorised([image, to, factor] {
    for (int c = 0; c < 3; ++c) {
      for (int y = 0; y < to.height; ++y) {
        const uint8_t* row = image.row(c, y);
        uint8_t* result = to.row(c, y);
        std::memcpy(result, row, to.width);  // the outermost pixels stay
        if (y == 0 || y == to.height - 1) continue;
        const uint8_t *above = image.row(c, y - 1), *below = image.row(c, y + 1);
        HVD_INDEPENDENT
        for (int x = 1; x < to.width - 1; ++x) {
          const auto three = [x](const uint8_t* line) {
            return line[x - 1] + line[x] + line[x + 1];
          };
          const uint16_t sum = three(above) + three(row) + three(below) + 4 * row[x] + 6;
          result[x] = static_cast<uint8_t>(blend(sum / 13, row[x], factor));
        }
      }
    }
  });
  return to;
}

}  // namespace hvd
