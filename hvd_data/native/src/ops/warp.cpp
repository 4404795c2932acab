#include "ops/warp.h"

#include <cmath>

#include "codecs/bytes.h"
#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

constexpr double kReach = 32000;  // Pillow's fixed-point numbers end at 32,768
constexpr int kMargin = 2;        // around the input, so that every tap may be read
constexpr int kRun = 64;          // pixels at a time, whose taps stay in the nearest cache

double across(const Matrix& m, double x, double y) { return m[0] * x + m[1] * y + m[2]; }
double down(const Matrix& m, double x, double y) { return m[3] * x + m[4] * y + m[5]; }

// Where Pillow finds the nearest pixel along one axis of the input.
class Walk {
 public:
  Walk(double per_column, double per_row, double offset, bool is_upright)
      // It keeps 16 bits of fraction, unless the map only moves and stretches.
      : bits_(is_upright ? 40 : 16),
        per_column_(fixed(per_column)),
        per_row_(fixed(per_row)),
        start_(fixed(offset + per_column * 0.5 + per_row * 0.5)) {}

  int at(int x, int y) const {
    return static_cast<int>((start_ + per_column_ * x + per_row_ * y) >> bits_);
  }

 private:
  int64_t fixed(double value) const {
    return static_cast<int64_t>(std::floor(std::ldexp(value, bits_) + 0.5));
  }

  int bits_;
  int64_t per_column_, per_row_, start_;
};

void warp_nearest(const Planes& image, const Matrix& m, Rect window, const Sampling& sampling,
                  const Planes& to) {
  const bool is_exact = sampling.as_tensor || (m[1] == 0 && m[3] == 0);
  const Walk columns(m[0], m[1], m[2], is_exact), rows(m[3], m[4], m[5], is_exact);
  const uint8_t *red = image.data[0], *green = image.data[1], *blue = image.data[2];
  const unsigned width = image.width, height = image.height;
  const ptrdiff_t stride = image.stride;
  for (int y = 0; y < to.height; ++y) {
    uint8_t *to_red = to.row(0, y), *to_green = to.row(1, y), *to_blue = to.row(2, y);
    for (int c = 0; c < 3; ++c) std::memset(to.row(c, y), sampling.fill[c], to.width);
    for (int x = 0; x < window.width; ++x) {
      const unsigned column = columns.at(window.left + x, window.top + y);
      const unsigned row = rows.at(window.left + x, window.top + y);
      if (column >= width || row >= height) continue;
      const ptrdiff_t at = row * stride + column;
      to_red[x] = red[at], to_green[x] = green[at], to_blue[x] = blue[at];
    }
  }
}

// Where a run of the result's pixels lie in the padded input.
struct Places {
  int offsets[kRun];  // of the pixel above and to the left
  float right[kRun], below[kRun];
  float cover[kRun];  // how much of the pixel is the image's and not the fill's
};

// One coordinate along a run, counted from a whole pixel near its start so that floats will do.
struct Line {
  Line(double start, double step, int length)
      : origin(static_cast<int>(std::floor(start))),
        start(static_cast<float>(start - origin)),
        step(static_cast<float>(step)),
        low(static_cast<float>(-origin)),
        high(static_cast<float>(length - origin)) {}

  float at(int n) const { return start + step * n; }
  bool holds(float place) const { return (place >= low) & (place < high); }
  float fade(float place) const {
    return std::min(std::max(std::min(place - low, high - place) + 0.5f, 0.f), 1.f);
  }
  // The padded input's pixel whose centre is before the place, and how far the place is past it.
  int split(float place, float& share) const {
    const float centred = std::min(std::max(place - 0.5f, low - 1), high);
    const int whole = static_cast<int>(centred) - (centred < static_cast<int>(centred));
    share = centred - whole;
    return whole + origin + kMargin;
  }

  int origin;
  float start, step, low, high;
};

void locate(const Matrix& m, int x, int y, Size size, int stride, bool as_tensor, Places& places) {
  const Line columns(across(m, x + 0.5, y + 0.5), m[0], size.width);
  const Line rows(down(m, x + 0.5, y + 0.5), m[3], size.height);
  const float softness = as_tensor;
  for (int n = 0; n < kRun; ++n) {
    const float column = columns.at(n), row = rows.at(n);
    places.offsets[n] =
        rows.split(row, places.below[n]) * stride + columns.split(column, places.right[n]);
    const float hard = columns.holds(column) & rows.holds(row) ? 1.f : 0.f;
    places.cover[n] = softness * columns.fade(column) * rows.fade(row) + (1 - softness) * hard;
  }
}

// From b towards c. The taps of a row arrive as the four bytes of a word.
template <int kTaps>
float between(float a, float b, float c, float d, float share) {
  if (kTaps == 2) return b + (c - b) * share;
  return b + share * ((c - a) + share * ((2 * (a - b) + c - d) + share * (b - a - c + d)));
}

template <int kTaps>
void sample(const uint8_t* plane, int stride, const Places& places, float* values) {
  constexpr int kFirst = kTaps == 2 ? 1 : 0;
  uint32_t words[4][kRun];
  for (int n = 0; n < kRun; ++n) {
    const uint8_t* corner = plane + places.offsets[n] - stride - 1;
    asm("" : "+r"(corner));  // or the compiler builds vectors word by word, which is far slower
    for (int row = kFirst; row < kFirst + kTaps; ++row)
      words[row][n] = load<uint32_t>(corner + row * stride);
  }
  HVD_INDEPENDENT
  for (int n = 0; n < kRun; ++n) {
    const auto line = [&](int row) {
      const auto tap = [word = words[row][n]](int at) -> float {
        return static_cast<int>(word >> 8 * at & 255);
      };
      return between<kTaps>(tap(0), tap(1), tap(2), tap(3), places.right[n]);
    };
    values[n] = between<kTaps>(line(kFirst), line(1), line(2), line(3 - kFirst), places.below[n]);
  }
}

template <int kTaps>
void warp_smoothly(const Planes& padded, Size size, const Matrix& matrix, Rect window,
                   const Sampling& sampling, const Planes& to) {
  vectorised([=] {
    const int stride = static_cast<int>(padded.stride);
    const bool blends = sampling.blends_fill || !sampling.as_tensor;
    const float rounding = sampling.as_tensor ? 0.5f : 0;
    Places places;
    float values[kRun];
    uint8_t bytes[kRun];
    for (int y = 0; y < to.height; ++y) {
      for (int x = 0; x < to.width; x += kRun) {
        locate(matrix, window.left + x, window.top + y, size, stride, sampling.as_tensor, places);
        for (int c = 0; c < 3; ++c) {
          sample<kTaps>(padded.data[c], stride, places, values);
          const float fill = sampling.fill[c];
          for (int n = 0; n < kRun; ++n) {
            const float cover = blends ? places.cover[n] : 1.f;
            bytes[n] = to_byte(static_cast<int>(values[n] * cover + fill * (1 - cover) + rounding));
          }
          std::memcpy(to.row(c, y) + x, bytes, std::min(kRun, to.width - x));
        }
      }
    }
  });
}

}  // namespace

bool is_certain_warp(const Matrix& m, Size from, Size to, const Sampling& sampling) {
  if (std::max({from.height, from.width, to.height, to.width}) > kReach) return false;
  for (const int x : {0, to.width}) {
    for (const int y : {0, to.height}) {
      if (!(std::abs(across(m, x, y)) < kReach && std::abs(down(m, x, y)) < kReach)) return false;
    }
  }
  const bool is_upright = m[1] == 0 && m[3] == 0;
  if (sampling.filter != Filter::kNearest || !(sampling.as_tensor || is_upright)) return true;
  // A place on the border of two pixels falls to either, by errors of rounding. Few do no harm.
  const double margin = sampling.as_tensor ? 2e-4 : 1e-9;
  const auto is_tie = [=](double place) {
    return std::abs(place - std::nearbyint(place)) < margin;
  };
  const int count = std::max(to.height, to.width);
  int ties = 0;
  for (int n = 0; n < count; ++n) {
    const double x = n % to.width + 0.5, y = n % to.height + 0.5;
    ties += is_tie(across(m, x, y)) || is_tie(down(m, x, y));
  }
  return ties * 20 <= count;
}

Planes warp(const Planes& image, const Matrix& matrix, Rect window, const Sampling& sampling,
            Scratch& scratch) {
  if (sampling.filter == Filter::kNearest) {
    const Planes to = scratch.next(window.size());
    warp_nearest(image, matrix, window, sampling, to);
    return to;
  }
  const Rect wider =
      Rect::between(-kMargin, -kMargin, image.height + 2 * kMargin, image.width + 2 * kMargin);
  const Border border{sampling.as_tensor ? Padding::kConstant : Padding::kEdge, {}};
  const Planes padded = pad(image, wider, border, scratch), to = scratch.next(window.size());
  const auto smoothly = sampling.filter == Filter::kBilinear ? warp_smoothly<2> : warp_smoothly<4>;
  smoothly(padded, image.size(), matrix, window, sampling, to);
  return to;
}

}  // namespace hvd
