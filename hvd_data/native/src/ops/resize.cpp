#include "ops/resize.h"

#include <array>
#include <cmath>

#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

constexpr int kSamplesPerPixel = 1024, kWidestSupport = 3;
using Curve = std::array<float, (kWidestSupport + 1) * kSamplesPerPixel + 2>;

int support_of(Filter filter) { return static_cast<int>(filter) + 1; }

double filter_at(Filter filter, double x) {
  if (x >= support_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kBicubic)
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  return x == 0 ? 1 : 3 * std::sin(M_PI * x) * std::sin(M_PI * x / 3) / (M_PI * M_PI * x * x);
}

// Tabulated, since Lanczos's sines would take longer than the resizing.
const auto kCurves = [] {
  std::array<Curve, 3> curves;
  for (const Filter filter : {Filter::kBilinear, Filter::kBicubic, Filter::kLanczos}) {
    double sample = 0;
    for (float& value : curves[static_cast<int>(filter)])
      value = filter_at(filter, sample++ / kSamplesPerPixel);
  }
  return curves;
}();

struct Axis {
  Axis(int from, int to, Filter filter)
      : length(from),
        scale(static_cast<double>(from) / to),
        stretch(std::max(scale, 1.0)),
        reach(from == to ? 0.5 : support_of(filter) * stretch) {}

  double centre(int output) const { return (output + 0.5) * scale; }
  int start(int output) const {
    return std::max(static_cast<int>(centre(output) - reach + 0.5), 0);
  }
  int end(int output) const {
    return std::min(static_cast<int>(centre(output) + reach + 0.5), length);
  }

  int length;
  double scale, stretch, reach;
};

// Both passes are this, the first on a transposed image: sums of whole rows vectorise anywhere.
void resize_down_portable(const Planes& from, const Weights& weights, Planes to) {
  constexpr int kWidth = 32;
  const int shift = weights.shift;
  for (int c = 0; c < 3; ++c) {
    for (int y = 0; y < to.height; ++y) {
      const int16_t* values = &weights.values[static_cast<size_t>(y) * weights.taps];
      for (int left = 0; left < to.width; left += kWidth) {
        int sums[kWidth];
        std::fill_n(sums, kWidth, 1 << (shift - 1));
        for (int tap = 0; tap < weights.counts[y]; ++tap) {
          const uint8_t* row = from.row(c, weights.starts[y] + tap) + left;
          for (int x = 0; x < kWidth; ++x) sums[x] += static_cast<int16_t>(row[x]) * values[tap];
        }
        uint8_t* row = to.row(c, y) + left;
        for (int x = 0; x < kWidth; ++x) row[x] = to_byte(sums[x] >> shift);
      }
    }
  }
}

void resize_across_portable(const Planes& from, const Weights& weights, Planes to, Buffer& spare) {
  constexpr int kBand = 32;
  const Planes both = spare.planes({from.width + to.width, kBand});
  const Planes turned = both.crop({0, 0, from.width, kBand});
  const Planes resized = both.crop({from.width, 0, to.width, kBand});
  for (int top = 0; top < to.height; top += kBand) {
    const int rows = std::min(kBand, to.height - top);
    transpose_into(from.crop({top, 0, rows, from.width}), turned);
    resize_down_portable(turned, weights, resized);
    transpose_into(resized.crop({0, 0, to.width, rows}), to.crop({top, 0, rows, to.width}));
  }
}

void resize_across(const Planes& from, const Weights& weights, const Planes& to, Buffer& spare) {
#ifdef HVD_AVX2
  if (use_avx2) return resize_across_avx2(from, weights, to, spare);
#endif
  resize_across_portable(from, weights, to, spare);
}

void resize_down(const Planes& from, const Weights& weights, const Planes& to) {
#ifdef HVD_AVX2
  if (use_avx2) return resize_down_avx2(from, weights, to);
#endif
  resize_down_portable(from, weights, to);
}

}  // namespace

Rect Resizer::region_for(Size from, Size to, Filter filter, Rect window) {
  const Axis down(from.height, to.height, filter), across(from.width, to.width, filter);
  return Rect::between(down.start(window.top), across.start(window.left),
                       down.end(window.bottom() - 1), across.end(window.right() - 1));
}

Planes Resizer::resize(const Planes& region, Size from, Size to, Filter filter, bool down_first,
                       Rect window, Scratch& scratch) {
  Planes image = region;
  for (const bool is_down : {down_first, !down_first}) {
    if (is_down ? from.height == to.height : from.width == to.width) continue;
    const Planes result =
        scratch.next(is_down ? Size{window.height, image.width} : Size{image.height, window.width});
    if (is_down) {
      weigh(from.height, to.height, filter, window.top, window.height);
      resize_down(image, weights_, result);
    } else {
      weigh(from.width, to.width, filter, window.left, window.width);
      resize_across(image, weights_, result, rearranged_);
    }
    image = result;
  }
  return image;
}

void Resizer::weigh(int from, int to, Filter filter, int first, int count) {
  const Axis axis(from, to, filter);
  const Curve& curve = kCurves[static_cast<int>(filter)];
  auto& [taps, shift, starts, counts, values] = weights_;
  starts.resize(count);
  counts.resize(count);
  for (int n = 0; n < count; ++n) {
    starts[n] = axis.start(first + n);
    counts[n] = axis.end(first + n) - starts[n];
  }
  taps = round_up(*std::max_element(counts.begin(), counts.end()), 2);

  exact_.assign(static_cast<size_t>(count) * taps, 0);
  const double step = kSamplesPerPixel / axis.stretch;
  const int origin = starts[0];
  float largest = 0;
  for (int n = 0; n < count; ++n) {
    float *row = &exact_[static_cast<size_t>(n) * taps], sum = 0, peak = 0;
    const double offset = starts[n] + 0.5 - axis.centre(first + n);
    for (int tap = 0; tap < counts[n]; ++tap) {
      const float position = std::abs(static_cast<float>((offset + tap) * step));
      const int below = static_cast<int>(position);
      sum += row[tap] = curve[below] + (position - below) * (curve[below + 1] - curve[below]);
      peak = std::max(peak, row[tap]);
    }
    const float share = 1 / sum;
    for (int tap = 0; tap < counts[n]; ++tap) row[tap] *= share;
    largest = std::max(largest, peak * share);
    starts[n] -= origin;
  }

  // As many bits as fit, up to Pillow's 22.
  for (shift = 22; largest * (1 << shift) > 32767;) --shift;
  values.resize(exact_.size() + 16);
  const float unit = static_cast<float>(1 << shift);
  for (size_t n = 0; n < exact_.size(); ++n) {
    values[n] = static_cast<int16_t>(exact_[n] * unit + std::copysign(0.5f, exact_[n]));
  }
}

}  // namespace hvd
