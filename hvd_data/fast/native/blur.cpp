#include "blur.h"

#include <cmath>
#include <vector>

#include "cpu.h"
#include "geometry.h"

namespace hvd {
namespace {

constexpr int kWidth = 32;  // pixels whose sums are held in registers

// From the centre outwards, without the taps that are too small to move a byte.
std::vector<float> half_bell(int size, float sigma) {
  std::vector<float> taps{1};
  float sum = 1;
  for (int x = 1; x <= size / 2; ++x) {
    const float tap = std::exp(-0.5f * (x / sigma) * (x / sigma));
    if (tap < 1e-5f) break;
    taps.push_back(tap);
    sum += 2 * tap;
  }
  for (float& tap : taps) tap /= sum;
  return taps;
}

// `line(n)` is the input moved by n pixels.
template <class Line, class Store>
void convolve(const std::vector<float>& taps, int width, Line line, Store store) {
  for (int left = 0; left < width; left += kWidth) {
    float sums[kWidth];
    const auto* centre = line(0) + left;
    for (int x = 0; x < kWidth; ++x) sums[x] = taps[0] * centre[x];
    for (int n = 1; n < static_cast<int>(taps.size()); ++n) {
      const auto *before = line(-n) + left, *after = line(n) + left;
      for (int x = 0; x < kWidth; ++x) sums[x] += taps[n] * (before[x] + after[x]);
    }
    for (int x = 0; x < kWidth; ++x) store(left + x, sums[x]);
  }
}

// A box of 2 * radius + 1 pixels and a fraction of the two beyond, in units of 2^-24.
struct Box {
  explicit Box(float sigma) {
    // Gwosdek and others, "Theoretical foundations of Gaussian convolution by extended box
    // filtering".
    const float variance = sigma * sigma / 3;
    const float whole = std::floor((static_cast<float>(std::sqrt(12.0 * variance + 1)) - 1.0) / 2);
    const float fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                           (6 * (variance - (whole + 1) * (whole + 1)));
    radius = static_cast<int>(whole + fraction);
    inner = static_cast<uint32_t>((1 << 24) / ((whole + fraction) * 2 + 1));
    outer = ((1 << 24) - (2 * radius + 1) * inner) / 2;
  }

  template <class Line>
  void apply(int width, Line line, uint8_t* to) const {
    const Box box = *this;  // a copy, which the stores cannot alias
    const uint8_t *before = line(-radius - 1), *after = line(radius + 1);
    for (int left = 0; left < width; left += kWidth) {
      uint16_t sums[kWidth] = {};
      for (int n = -box.radius; n <= box.radius; ++n) {
        const uint8_t* moved = line(n) + left;
        for (int x = 0; x < kWidth; ++x) sums[x] += moved[x];
      }
      HVD_INDEPENDENT
      for (int x = 0; x < kWidth; ++x) {
        const uint16_t ends = before[left + x] + after[left + x];
        to[left + x] =
            static_cast<uint8_t>((sums[x] * box.inner + ends * box.outer + (1 << 23)) >> 24);
      }
    }
  }

  int radius;
  uint32_t inner, outer;
};

}  // namespace

Planes kernel_blur(const Planes& image, Size kernel, float sigma, Scratch& scratch) {
  const std::vector<float> down = half_bell(kernel.height, sigma),
                           across = half_bell(kernel.width, sigma);
  const int margin = static_cast<int>(across.size()), reach = static_cast<int>(down.size());
  const Planes to = scratch.next(image.size());
  const size_t line_length = round_up(to.width, kWidth) + 2 * margin;
  float* line = scratch.temporary.reserve<float>(line_length);
  std::fill_n(line, line_length, 0);
  line += margin;
  std::vector<int> reflected;
  for (int y = -reach; y < to.height + reach; ++y)
    reflected.push_back(padded_source(y, to.height, Padding::kReflect));
  vectorised([&, image, to, line] {
    for (int c = 0; c < 3; ++c) {
      for (int y = 0; y < to.height; ++y) {
        convolve(
            down, to.width, [&](int n) { return image.row(c, reflected[reach + y + n]); },
            [=](int x, float sum) { line[x] = sum; });
        for (int n = 1; n < margin; ++n) {
          line[-n] = line[n];
          line[to.width - 1 + n] = line[to.width - 1 - n];
        }
        convolve(
            across, to.width, [=](int n) { return line + n; },
            [row = to.row(c, y)](int x, float sum) {
              row[x] = static_cast<uint8_t>(static_cast<int>(sum + 0.5f));
            });
      }
    }
  });
  return to;
}

Planes box_blur(const Planes& source, float sigma, Scratch& scratch) {
  const Box box(sigma);
  const int margin = box.radius + 1;
  Planes image = source;
  for (int pass = 0; pass < 6; ++pass) {
    if (pass < 3) {
      const uint8_t unused[3] = {};
      image = pad(image, {0, -margin, source.height, source.width + 2 * margin}, Padding::kEdge,
                  unused, scratch);
    }
    const Planes to = scratch.next({image.height, image.width - (pass < 3 ? 2 * margin : 0)});
    vectorised([=] {
      for (int c = 0; c < 3; ++c) {
        for (int y = 0; y < to.height; ++y) {
          const auto beside = [=](int n) { return image.row(c, y) + margin + n; };
          const auto below = [=](int n) {
            return image.row(c, std::clamp(y + n, 0, to.height - 1));
          };
          pass < 3 ? box.apply(to.width, beside, to.row(c, y))
                   : box.apply(to.width, below, to.row(c, y));
        }
      }
    });
    image = to;
  }
  return image;
}

}  // namespace hvd
