#include "ops/resize.h"

#include <array>
#include <cmath>

#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

constexpr int kSamplesPerPixel = 1024, kWidestSupport = 3, kPillowBits = 22;
using Curve = std::array<float, (kWidestSupport + 1) * kSamplesPerPixel + 2>;

double support_of(Filter filter) {
  if (filter == Filter::kBox) return 0.5;
  if (filter == Filter::kLanczos) return 3;
  return filter == Filter::kBicubic || filter == Filter::kOpencvCubic ? 2 : 1;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(M_PI * x) / (M_PI * x); }

double cubic(double x, double a) {
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

double filter_at(Filter filter, double x) {
  if (filter == Filter::kBox) return -0.5 < x && x <= 0.5;
  x = std::abs(x);
  if (x >= support_of(filter)) return 0;
  switch (filter) {
    case Filter::kBicubic:
      return cubic(x, -0.5);
    case Filter::kOpencvCubic:
      return cubic(x, -0.75);
    case Filter::kLanczos:
      return sinc(x) * sinc(x / 3);
    case Filter::kHamming:  // Pillow has these two constants as floats
      return x == 0 ? 1 : sinc(x) * (0.54f + 0.46f * std::cos(M_PI * x));
    default:
      return 1 - x;
  }
}

bool is_tabulated(Filter filter) { return filter != Filter::kBox && filter != Filter::kOpencvArea; }

// Tabulated, since Lanczos's sines would take longer than the resizing.
const auto kCurves = [] {
  std::array<Curve, static_cast<int>(Filter::kOpencvCubic) + 1> curves;
  for (size_t n = 0; n < curves.size(); ++n) {
    double sample = 0;
    for (float& value : curves[n])
      value = filter_at(static_cast<Filter>(n), sample++ / kSamplesPerPixel);
  }
  return curves;
}();

// For `count` inputs, the first of which lies `offset` from the output. Returns the largest share.
float look_up_shares(Filter filter, double offset, double stretch, int count, float* shares) {
  const Curve& curve = kCurves[static_cast<int>(filter)];
  const double step = kSamplesPerPixel / stretch;
  float sum = 0, peak = 0;
  for (int tap = 0; tap < count; ++tap) {
    const float position = std::abs(static_cast<float>((offset + tap) * step));
    const int below = static_cast<int>(position);
    sum += shares[tap] = curve[below] + (position - below) * (curve[below + 1] - curve[below]);
    peak = std::max(peak, shares[tap]);
  }
  const float unit = 1 / sum;
  for (int tap = 0; tap < count; ++tap) shares[tap] *= unit;
  return peak * unit;
}

struct Axis {
  Axis(int from, int to, Filter filter)
      : length(from),
        scale(static_cast<double>(from) / to),
        stretch(filter < Filter::kOpencvLinear ? std::max(scale, 1.0) : 1),
        reach(from == to                      ? 0.5
              : filter == Filter::kOpencvArea ? (scale + 1) / 2
                                              : support_of(filter) * stretch) {}

  double centre(int output) const { return (output + 0.5) * scale; }
  int start(int output) const {
    return std::max(static_cast<int>(centre(output) - reach + 0.5), 0);
  }
  int end(int output) const {
    return std::min(static_cast<int>(centre(output) + reach + 0.5), length);
  }

  // Of an input whose centre lies `offset` from the output's.
  double weight(Filter filter, double offset) const {
    if (filter != Filter::kOpencvArea) return filter_at(filter, offset * (1 / stretch));
    return std::clamp(reach - std::abs(offset), 0.0, 1.0);  // how much of it the output covers
  }

  int length;
  double scale, stretch, reach;
};

// Both passes are this, the first on a transposed image: sums of whole rows vectorise anywhere.
template <class Value>
void sum_rows(const Planes& from, const Weights& weights, const Value* all_values, Planes to) {
  constexpr int kWidth = 32;
  const int shift = weights.shift;
  for (int c = 0; c < to.distinct_planes(); ++c) {
    for (int y = 0; y < to.height; ++y) {
      const Value* values = all_values + static_cast<size_t>(y) * weights.taps;
      for (int left = 0; left < to.width; left += kWidth) {
        int sums[kWidth];
        std::fill_n(sums, kWidth, 1 << (shift - 1));
        for (int tap = 0; tap < weights.counts[y]; ++tap) {
          const uint8_t* row = from.row(c, weights.starts[y] + tap) + left;
          for (int x = 0; x < kWidth; ++x) sums[x] += static_cast<Value>(row[x]) * values[tap];
        }
        uint8_t* row = to.row(c, y) + left;
        for (int x = 0; x < kWidth; ++x) row[x] = to_byte(sums[x] >> shift);
      }
    }
  }
}

void resize_down_portable(const Planes& from, const Weights& weights, Planes to) {
  if (weights.wide.empty()) return sum_rows(from, weights, weights.values.data(), to);
  vectorised([&, from, to] { sum_rows(from, weights, weights.wide.data(), to); });
}

void resize_across_portable(const Planes& from, const Weights& weights, Planes to, Buffer& spare) {
  constexpr int kBand = 32;
  Planes both = spare.planes({from.width + to.width, kBand});
  if (to.distinct_planes() == 1) both = both.first_as_grey();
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
  if (use_avx2 && weights.wide.empty()) return resize_across_avx2(from, weights, to, spare);
#endif
  resize_across_portable(from, weights, to, spare);
}

void resize_down(const Planes& from, const Weights& weights, const Planes& to) {
#ifdef HVD_AVX2
  if (use_avx2 && weights.wide.empty()) return resize_down_avx2(from, weights, to);
#endif
  resize_down_portable(from, weights, to);
}

}  // namespace

Rect Resizer::region_for(Size from, Size to, Filter filter, Rect window) {
  const Axis down(from.height, to.height, filter), across(from.width, to.width, filter);
  return Rect::between(down.start(window.top), across.start(window.left),
                       down.end(window.bottom() - 1), across.end(window.right() - 1));
}

Planes Resizer::resize(const Planes& region, Size from, Size to, const Scaling& scaling,
                       Rect window, Scratch& scratch) {
  const bool down_first = scaling.may_go_down_first &&
                          from.height - to.height > std::max(2 * (from.width - to.width), 0);
  Planes image = region;
  for (const bool is_down : {down_first, !down_first}) {
    if (is_down ? from.height == to.height : from.width == to.width) continue;
    const Planes result = scratch.next_like(
        image, is_down ? Size{window.height, image.width} : Size{image.height, window.width});
    if (is_down) {
      weigh(from.height, to.height, scaling, window.top, window.height);
      resize_down(image, weights_, result);
    } else {
      weigh(from.width, to.width, scaling, window.left, window.width);
      resize_across(image, weights_, result, rearranged_);
    }
    image = result;
  }
  return image;
}

void Resizer::weigh(int from, int to, const Scaling& scaling, int first, int count) {
  const Filter filter = scaling.filter;
  const Axis axis(from, to, filter);
  auto& [taps, shift, starts, counts, values, wide] = weights_;
  starts.resize(count);
  counts.resize(count);
  for (int n = 0; n < count; ++n) {
    starts[n] = axis.start(first + n);
    counts[n] = axis.end(first + n) - starts[n];
  }
  taps = round_up(*std::max_element(counts.begin(), counts.end()), 2);

  const size_t total = static_cast<size_t>(count) * taps;
  const int origin = starts[0];
  wide.assign(scaling.exact ? total : 0, 0);
  shares_.assign(total, 0);
  float largest = 0;
  for (int n = 0; n < count; ++n) {
    const size_t row = static_cast<size_t>(n) * taps;
    const double centre = axis.centre(first + n);
    if (scaling.exact || !is_tabulated(filter)) {
      precise_.resize(counts[n]);
      double sum = 0;
      for (int tap = 0; tap < counts[n]; ++tap)
        sum += precise_[tap] = axis.weight(filter, starts[n] + tap - centre + 0.5);
      for (int tap = 0; sum != 0 && tap < counts[n]; ++tap) {
        const double share = precise_[tap] / sum;
        largest = std::max(largest, shares_[row + tap] = share);
        if (scaling.exact) wide[row + tap] = share * (1 << kPillowBits) + std::copysign(0.5, share);
      }
    } else {
      largest = std::max(largest, look_up_shares(filter, starts[n] + 0.5 - centre, axis.stretch,
                                                 counts[n], &shares_[row]));
    }
    starts[n] -= origin;
  }

  shift = kPillowBits;
  if (scaling.exact) return;
  while (largest * (1 << shift) > 32767) --shift;
  values.resize(total + 16);
  const float unit = static_cast<float>(1 << shift);
  for (size_t n = 0; n < total; ++n) {
    values[n] = static_cast<int16_t>(shares_[n] * unit + std::copysign(0.5f, shares_[n]));
  }
}

}  // namespace hvd
