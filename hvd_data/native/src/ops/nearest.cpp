#include "ops/nearest.h"

namespace hvd {
namespace {

// The inputs of outputs 0, 1, 2 and so on along one axis, in the library's own arithmetic.
class Picker {
 public:
  Picker(int from, int to, Filter filter, int first)
      : last_(from - 1),
        filter_(filter),
        stride_(static_cast<double>(from) / to),
        position_(stride_ / 2),
        inverted_(1 / (static_cast<double>(to) / from)),
        scale_(static_cast<float>(from) / static_cast<float>(to)) {
    skip(first);
  }

  int next() {
    const double position = filter_ == Filter::kNearest         ? position_
                            : filter_ == Filter::kOpencvNearest ? output_ * inverted_
                            : filter_ == Filter::kTorchNearest  ? output_ * scale_
                                                                : (output_ + 0.5f) * scale_;
    skip(1);
    return std::min(static_cast<int>(position), last_);
  }

  void skip(int count) {
    output_ += count;
    while (count--) position_ += stride_;  // Pillow adds up, and so gathers rounding errors
  }

 private:
  int last_, output_ = 0;
  Filter filter_;
  double stride_, position_, inverted_;
  float scale_;
};

bool is_certain(int from, int to) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  Picker picker(from, to, Filter::kTorchNearestExact, 0);
  for (int n = 0; n < to; ++n) {
    const float centred = std::max(scale * (n + 0.5f) - 0.5f, 0.f);
    const int other = static_cast<int>(static_cast<float>(centred + 0.5));
    if (picker.next() != std::min(other, from - 1)) return false;
  }
  return true;
}

}  // namespace

bool is_certain_nearest(Size from, Size to, Filter filter) {
  return filter != Filter::kTorchNearestExact ||
         (is_certain(from.height, to.height) && is_certain(from.width, to.width));
}

Rect nearest_region(Size from, Size to, Filter filter, Rect window) {
  const auto row = [&](int y) { return Picker(from.height, to.height, filter, y).next(); };
  const auto column = [&](int x) { return Picker(from.width, to.width, filter, x).next(); };
  return Rect::between(row(window.top), column(window.left), row(window.bottom() - 1) + 1,
                       column(window.right() - 1) + 1);
}

Planes resize_nearest(const Planes& region, Size from, Size to, Filter filter, Rect window,
                      Scratch& scratch) {
  const Rect place = nearest_region(from, to, filter, window);
  const Planes result = scratch.next_like(region, window.size());
  int* columns = scratch.temporary.reserve<int>(window.width);
  Picker across(from.width, to.width, filter, window.left);
  std::generate_n(columns, window.width, [&] { return across.next() - place.left; });
  Picker down(from.height, to.height, filter, window.top);
  for (int y = 0; y < window.height; ++y) {
    const int source_y = down.next() - place.top;
    for (int c = 0; c < result.distinct_planes(); ++c) {
      const uint8_t* row = region.row(c, source_y);
      uint8_t* picked = result.row(c, y);
#pragma GCC unroll 8
      for (int x = 0, width = window.width; x < width; ++x) picked[x] = row[columns[x]];
    }
  }
  return result;
}

}  // namespace hvd
