#include "ops/blur.h"

#include <cmath>
#include <vector>

#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

constexpr int kVector = 32;  // rows are worked on in whole ones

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
template <class Line>
void convolve(const std::vector<float>& taps, int width, Line line, float* to) {
  const auto* centre = line(0);
  const float own = taps[0];
  HVD_INDEPENDENT
  for (int x = 0; x < width; ++x) to[x] = own * centre[x];
  for (int n = 1; n < static_cast<int>(taps.size()); ++n) {
    const auto *before = line(-n), *after = line(n);
    const float tap = taps[n];
    HVD_INDEPENDENT
    for (int x = 0; x < width; ++x) to[x] += tap * (before[x] + after[x]);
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

  // `sums` holds the inner pixels' sums, where there is more than one.
  template <class Line>
  void apply(int width, Line line, uint16_t* sums, uint8_t* to) const {
    const uint8_t* centre = line(0);
    if (radius == 0) return weigh(width, centre, line(-1), line(1), to);
    std::copy_n(centre, width, sums);
    for (int n = 1; n <= radius; ++n) {
      const uint8_t *before = line(-n), *after = line(n);
      HVD_INDEPENDENT
      for (int x = 0; x < width; ++x) sums[x] += before[x] + after[x];
    }
    weigh(width, sums, line(-radius - 1), line(radius + 1), to);
  }

  template <class Sum>
  void weigh(int width, const Sum* sums, const uint8_t* before, const uint8_t* after,
             uint8_t* to) const {
    const Box box = *this;  // a copy, which the stores cannot alias
    HVD_INDEPENDENT
    for (int x = 0; x < width; ++x) {
      const uint16_t ends = before[x] + after[x];
      to[x] = static_cast<uint8_t>((sums[x] * box.inner + ends * box.outer + (1 << 23)) >> 24);
    }
  }

  int radius;
  uint32_t inner, outer;
};

}  // namespace

Planes kernel_blur(const Planes& image, Size kernel, float sigma, Scratch& scratch) {
  const std::vector<float> down = half_bell(kernel.height, sigma),
                           across = half_bell(kernel.width, sigma);
  const int margin = static_cast<int>(across.size()), width = round_up(image.width, kVector);
  const Planes to = scratch.next(image.size());
  float *sums = scratch.temporary.reserve<float>(2 * (width + margin)),
        *line = sums + width + margin;
  std::fill_n(line + width, margin, 0);
  widely_vectorised([&, image, to, width, sums, line] {
    for (int c = 0; c < 3; ++c) {
      for (int y = 0; y < to.height; ++y) {
        const auto below = [=](int n) {
          return image.row(c, padded_source(y + n, to.height, Padding::kReflect));
        };
        convolve(down, width, below, line);
        for (int n = 1; n < margin; ++n) {
          line[-n] = line[n];
          line[to.width - 1 + n] = line[to.width - 1 - n];
        }
        convolve(across, width, [=](int n) { return line + n; }, sums);
        uint8_t* row = to.row(c, y);
        HVD_INDEPENDENT
        for (int x = 0; x < width; ++x)
          row[x] = static_cast<uint8_t>(static_cast<int>(sums[x] + 0.5f));
      }
    }
  });
  return to;
}

Planes box_blur(const Planes& source, float sigma, Scratch& scratch) {
  const Box box(sigma);
  const int margin = box.radius + 1, width = round_up(source.width, kVector);
  uint16_t* sums = scratch.temporary.reserve<uint16_t>(width);
  Planes image = source;
  for (int pass = 0; pass < 6; ++pass) {
    const bool is_across = pass < 3;
    if (is_across) {
      const Rect widened{0, -margin, source.height, source.width + 2 * margin};
      image = pad(image, widened, {Padding::kEdge, {}}, scratch);
    }
    const Planes to = scratch.next(source.size());
    vectorised([=] {
      for (int c = 0; c < 3; ++c) {
        for (int y = 0; y < to.height; ++y) {
          const auto moved = [=](int n) {
            return is_across ? image.row(c, y) + margin + n
                             : image.row(c, std::clamp(y + n, 0, to.height - 1));
          };
          box.apply(width, moved, sums, to.row(c, y));
        }
      }
    });
    image = to;
  }
  return image;
}

}  // namespace hvd
