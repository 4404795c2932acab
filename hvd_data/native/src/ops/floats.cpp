#include "ops/floats.h"

#include <cmath>

#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

// scikit-image's blur before halving: a sigma of 2/3, out to 4 sigmas.
constexpr int kRadius = 3, kTaps = 2 * kRadius + 1;
const auto kBell = [] {
  std::array<float, kTaps> bell;
  const auto height = [](int n) { return std::exp(-0.5 * std::pow((n - kRadius) * 1.5, 2)); };
  double sum = 0;
  for (int n = 0; n < kTaps; ++n) sum += height(n);
  for (int n = 0; n < kTaps; ++n) bell[n] = static_cast<float>(height(n) / sum);
  return bell;
}();

float clipped(float value) { return std::min(std::max(value, 0.f), 255.f); }

template <bool kNoisy>
void write_finest(Planes image, FloatEdits edits, float divisor, const float* noise, float* to) {
  vectorised([=] {
    size_t done = 0;
    for (int channel = 0; channel < 3; ++channel) {
      for (int y = 0; y < image.height; ++y, done += image.width) {
        const uint8_t *red = image.row(0, y), *green = image.row(1, y), *blue = image.row(2, y);
        const uint8_t* own = image.row(channel, y);
        HVD_INDEPENDENT
        for (int x = 0; x < image.width; ++x) {
          const uint8_t r = red[x], g = green[x], b = blue[x];
          const float brightest = std::max(r, std::max(g, b));
          float value = clipped((own[x] - brightest) * edits.saturation + brightest);
          if (kNoisy) value = clipped(value + noise[done + x] * edits.noise_sigma);
          to[done + x] = value / divisor;
        }
      }
    }
  });
}

// An output of linear resampling lies `share` of the way from input `before` to the next.
struct Between {
  Between(int output, int from, int to) {
    const double position = (output + 0.5) * (static_cast<double>(from) / to) - 0.5;
    before = static_cast<int>(position);
    share = static_cast<float>(position - before);
  }
  // Blurring and resampling as one filter, which starts at `before - kRadius`.
  std::array<float, kTaps + 1> taps() const {
    std::array<float, kTaps + 1> joined{};
    for (int n = 0; n < kTaps; ++n) {
      joined[n] += (1 - share) * kBell[n];
      joined[n + 1] += share * kBell[n];
    }
    return joined;
  }
  int before;
  float share;
};

void halve_across(const float* line, int from, int to, float* blurred, float* result) {
  HVD_INDEPENDENT
  for (int x = 0; x <= from; ++x) {
    float sum = 0;
    for (int n = 0; n < kTaps; ++n) sum += kBell[n] * line[x + n - kRadius];
    blurred[x] = sum;
  }
  if (from == 2 * to) {
    for (int x = 0; x < to; ++x) result[x] = 0.5f * (blurred[2 * x] + blurred[2 * x + 1]);
    return;
  }
  for (int x = 0; x < to; ++x) {
    const Between at(x, from, to);
    result[x] = blurred[at.before] + at.share * (blurred[at.before + 1] - blurred[at.before]);
  }
}

void halve_plane(const float* plane, Size size, float* to, Buffer& spare) {
  const Size half = halved(size);
  float* line = spare.reserve<float>(2 * (size.width + kTaps + 1)) + kRadius;
  float* blurred = line + size.width + kRadius + 1;
  for (int y = 0; y < half.height; ++y, to += half.width) {
    const Between at(y, size.height, half.height);
    std::array<const float*, kTaps + 1> rows;
    for (int n = 0; n <= kTaps; ++n) {
      const size_t row = padded_source(at.before - kRadius + n, size.height, Padding::kSymmetric);
      rows[n] = plane + row * size.width;
    }
    vectorised([=, taps = at.taps()] {
      HVD_INDEPENDENT
      for (int x = 0; x < size.width; ++x) {
        float sum = 0;
        for (int n = 0; n <= kTaps; ++n) sum += taps[n] * rows[n][x];
        line[x] = sum;
      }
      const auto mirror = [=](int x) {
        line[x] = line[padded_source(x, size.width, Padding::kSymmetric)];
      };
      for (int n = 1; n <= kRadius; ++n) mirror(-n);
      for (int n = 0; n <= kRadius; ++n) mirror(size.width + n);
      halve_across(line, size.width, half.width, blurred, to);
    });
  }
}

}  // namespace

void write_pyramid(const Planes& image, const FloatEdits& edits, float divisor,
                   uint8_t* const* levels, int level_count, Buffer& spare) {
  const auto level = [=](int n) { return reinterpret_cast<float*>(levels[n]); };
  Size size = image.size();
  if (edits.noise_sigma > 0) {
    Twister twister;
    seed_twister(twister, Library::kTorch, edits.noise_seed);
    TorchRandom(twister).fill_normal(level(0), 3 * size.area());
    write_finest<true>(image, edits, divisor, level(0), level(0));
  } else {
    write_finest<false>(image, edits, divisor, nullptr, level(0));
  }
  for (int n = 1; n < level_count; ++n, size = halved(size)) {
    for (int c = 0; c < 3; ++c) {
      halve_plane(level(n - 1) + c * size.area(), size, level(n) + c * halved(size).area(), spare);
    }
  }
}

}  // namespace hvd
