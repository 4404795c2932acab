// Each transform's draws, in the order and the arithmetic of its Python original.
#include <cmath>

#include "ops/edits.h"

namespace hvd {
namespace {

constexpr double kLongestSide = 1 << 20;

// Python's round(): ties go to the even number.
int rounded(double value) {
  return static_cast<int>(std::nearbyint(std::min(value, 2 * kLongestSide)));
}

// Builds of torch differ in the last bit of exp() and uniform_(), which decides such a side.
bool is_nearly_a_tie(double side) {
  return std::abs(side - std::floor(side) - 0.5) < 2.5e-7 * side;
}

class Drawer {
 public:
  Drawer(Generator& generator, View& view) : generator_(generator), view_(view), size_(view.size) {}

  bool draw(const Op* op) {
    for (; is_sure_ && op->code != Code::kLookUp && op->code != Code::kDeblur; ++op) {
      if (op->code != Code::kMaybe) {
        draw_op(*op);
        continue;
      }
      const double value = generator_.rand(), p = op->arguments[0];
      if (!(value < p || (op->whole(2) && value == p))) op += op->whole(1);
    }
    view_.ending = op;
    if (is_sure_ && op->code == Code::kDeblur) draw_deblur(*op);
    return is_sure_;
  }

 private:
  void draw_op(const Op& op) {
    const double* argument = op.arguments;
    switch (op.code) {
      case Code::kResize:
        return resize(op, op.whole(1), op.whole(2));
      case Code::kResizeShort:
        return resize_short(op);
      case Code::kResizedCrop:
        add(Action::kCrop, resized_crop_box(op));
        return resize(op, op.whole(1), op.whole(2));
      case Code::kCenterCrop:
        return center_crop(op);
      case Code::kRandomCrop:
        return random_crop(op);
      case Code::kFlipColumns:
        add(Action::kFlipColumns);
        return;
      case Code::kFlipRows:
        add(Action::kFlipRows);
        return;
      case Code::kJitter:
        return jitter(op);
      case Code::kGrey:
        add(Action::kGrey).as_tensor = op.whole(0);
        return;
      case Code::kKernelBlur:
        is_sure_ = op.whole(0) / 2 < size_.width && op.whole(1) / 2 < size_.height;
        add(Action::kKernelBlur).kernel = {op.whole(1), op.whole(0)};
        view_.edits.back().amount = generator_.uniform(argument[2], argument[3]);
        return;
      case Code::kBoxBlur:
        add(Action::kBoxBlur).amount =
            argument[0] + generator_.rand() * (argument[1] - argument[0]);
        return;
      case Code::kSolarize:
        add(Action::kSolarize).amount =
            std::isnan(argument[0]) ? generator_.randint(256) : argument[0];
        return;
      case Code::kEqualize:
        add(Action::kEqualize);
        return;
      case Code::kPadToMultiple:
        pad(0, 0, round_up(size_.width, op.whole(0)) - size_.width,
            round_up(size_.height, op.whole(0)) - size_.height, Padding::kEdge);
        return;
      default:
        is_sure_ = false;
    }
  }

  Edit& add(Action action) { return add(action, Rect::all(size_)); }
  Edit& add(Action action, Rect output) {
    view_.edits.push_back({action, size_, output});
    size_ = output.size();
    is_sure_ &= std::min(size_.height, size_.width) > 0 &&
                std::max(size_.height, size_.width) <= kLongestSide;
    return view_.edits.back();
  }

  void resize(const Op& op, int height, int width) {
    const int rows_lost = size_.height - height, columns_lost = size_.width - width;
    Edit& edit = add(Action::kResize, {0, 0, height, width});
    edit.filter = static_cast<Filter>(op.whole(0) % kMayResizeDownFirst);
    edit.down_first =
        op.whole(0) >= kMayResizeDownFirst && rows_lost > std::max(2 * columns_lost, 0);
  }

  void resize_short(const Op& op) {
    const double shorter = std::min(size_.height, size_.width),
                 longer = std::max(size_.height, size_.width);
    const double limit = op.arguments[2];
    double new_short = op.arguments[1], new_long = std::floor(new_short * longer / shorter);
    if (limit && (!new_short || new_long > limit)) {
      new_short = std::floor(new_short ? limit * new_short / new_long : limit * shorter / longer);
      new_long = limit;
    }
    if (size_.width > size_.height) std::swap(new_short, new_long);
    resize(op, rounded(new_long), rounded(new_short));
  }

  Rect resized_crop_box(const Op& op) {
    const double *scale = op.arguments + 3, *ratio = scale + 2, *log_ratio = ratio + 2;
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area =
          static_cast<double>(size_.area()) * generator_.uniform(scale[0], scale[1]);
      const double aspect =
          static_cast<float>(std::exp(double{generator_.uniform(log_ratio[0], log_ratio[1])}));
      const double exact_width = std::sqrt(area * aspect), exact_height = std::sqrt(area / aspect);
      is_sure_ &= !is_nearly_a_tie(exact_width) && !is_nearly_a_tie(exact_height);
      const int width = rounded(exact_width), height = rounded(exact_height);
      if (0 < width && width <= size_.width && 0 < height && height <= size_.height) {
        const int top = generator_.randint(size_.height - height + 1);
        return {top, generator_.randint(size_.width - width + 1), height, width};
      }
    }
    auto [height, width] = size_;
    const double own_ratio = static_cast<double>(width) / height;
    if (own_ratio < ratio[0]) height = rounded(width / ratio[0]);
    if (own_ratio > ratio[1]) width = rounded(height * ratio[1]);
    return {(size_.height - height) / 2, (size_.width - width) / 2, height, width};
  }

  void pad(int left, int top, int right, int bottom, Padding mode, const double* fill = nullptr) {
    if (!(left | top | right | bottom)) return;
    // Pillow's images are mirrored again and again; tensors are refused.
    const bool fits = std::max(left, right) < size_.width && std::max(top, bottom) < size_.height;
    is_sure_ &= fits || mode == Padding::kConstant || mode == Padding::kEdge;
    Edit& edit =
        add(Action::kPad, Rect::between(-top, -left, size_.height + bottom, size_.width + right));
    edit.padding = mode;
    if (fill) std::copy_n(fill, 3, edit.fill.begin());
  }

  void center_crop(const Op& op) {
    const int height = op.whole(0), width = op.whole(1);
    const int short_down = std::max(height - size_.height, 0),
              short_across = std::max(width - size_.width, 0);
    is_sure_ = op.whole(2) || !(short_down | short_across);
    pad(short_across / 2, short_down / 2, (short_across + 1) / 2, (short_down + 1) / 2,
        Padding::kConstant);
    add(Action::kCrop, {rounded((size_.height - height) / 2.0),
                        rounded((size_.width - width) / 2.0), height, width});
  }

  void random_crop(const Op& op) {
    const int height = op.whole(0), width = op.whole(1);
    const auto draws = static_cast<CropDraws>(op.whole(2));
    const auto mode = static_cast<Padding>(op.whole(4));
    const int left = op.whole(5), top = op.whole(6), right = op.whole(7), bottom = op.whole(8);
    const int down = op.whole(3) ? std::max(height - (top + size_.height + bottom), 0) : 0;
    const int across = op.whole(3) ? std::max(width - (left + size_.width + right), 0) : 0;
    if (draws == CropDraws::kEachUnlessExact) {
      pad(left + across, top + down, right + across, bottom + down, mode, op.arguments + 9);
    } else {  // v1 pads what it has padded, which mirrors differently
      pad(left, top, right, bottom, mode, op.arguments + 9);
      pad(across, down, across, down, mode, op.arguments + 9);
    }
    const int spare_down = size_.height - height, spare_across = size_.width - width;
    is_sure_ &= spare_down >= 0 && spare_across >= 0;
    if (!is_sure_) return;
    const bool both = draws == CropDraws::kAlways ||
                      (draws == CropDraws::kBothUnlessExact && (spare_down || spare_across));
    const int crop_top = both || spare_down ? generator_.randint(spare_down + 1) : 0;
    const int crop_left = both || spare_across ? generator_.randint(spare_across + 1) : 0;
    add(Action::kCrop, {crop_top, crop_left, height, width});
  }

  void jitter(const Op& op) {
    const std::array<int, 4> order = generator_.randperm4();
    float factors[4];
    for (int n = 0; n < 4; ++n) {
      const double* range = op.arguments + 1 + 2 * n;
      factors[n] = std::isnan(range[0]) ? NAN : generator_.uniform(range[0], range[1]);
    }
    for (const int n : order) {
      if (std::isnan(factors[n])) continue;
      Edit& edit = add(static_cast<Action>(static_cast<int>(Action::kBrightness) + n));
      edit.amount = factors[n];
      edit.as_tensor = op.whole(0);
    }
  }

  void draw_deblur(const Op& op) {
    view_.deblur = {};
    if (!op.whole(0)) return;
    if (generator_.rand() < 0.5f) add(Action::kFlipColumns);
    if (generator_.rand() < 0.5f) add(Action::kFlipRows);
    if (generator_.rand() < 0.5f) add(Action::kTranspose, {0, 0, size_.width, size_.height});
    view_.deblur.channel_order = static_cast<int>(generator_.rand() * 6.0);
    view_.deblur.saturation = static_cast<float>(0.5 + generator_.rand());
    const double radius = std::sqrt(-2 * std::log(1.0 - generator_.rand()));
    const double normal = radius * std::cos(2 * M_PI * generator_.rand());
    view_.deblur.noise_sigma = op.whole(1) ? std::abs(op.arguments[2] * normal) : 0;
    view_.deblur.noise_seed = generator_.randint(1 << 24);
    is_sure_ &= 3 * size_.area() >= 16;  // torch draws fewer normal numbers another way
  }

  Generator& generator_;
  View& view_;
  Size& size_;
  bool is_sure_ = true;
};

}  // namespace

bool draw_view(const Op* start, Size source, Generator& generator, View& view) {
  view.edits.clear();
  view.size = source;
  return Drawer(generator, view).draw(start + 1);
}

}  // namespace hvd
