// From ops to edits: each op's draws, in the order and the arithmetic of its Python original.
#include <cmath>

#include "ops/edits.h"
#include "ops/nearest.h"
#include "ops/numbers.h"

namespace hvd {
namespace {

constexpr int kLongestSide = 1 << 20;
constexpr int kAttempts = 10;
constexpr Border kBlack{Padding::kConstant, {}};
constexpr auto rounded = Calculator::rounded;

// Builds of torch differ in the last bit of exp() and uniform_(), which decides such a side.
bool is_nearly_a_tie(double side) {
  return std::abs(side - std::floor(side) - 0.5) < 2.5e-7 * side;
}

class Drawer {
 public:
  Drawer(Generators& generators, View& view)
      : view_(view), size_(view.size), number_(generators, view.size) {}

  bool draw(const Block& block) {
    for (int n = 0; n < block.count && number_.is_sure(); ++n) draw(block.ops[n]);
    return number_.is_sure();
  }

 private:
  void draw(const Op& op) {
    switch (op.code) {
#define HVD_CASE(Name) \
  case Code::k##Name:  \
    return draw(*static_cast<const op::Name*>(op.arguments))
      HVD_CASE(Let);
      HVD_CASE(Choose);
      HVD_CASE(Resize);
      HVD_CASE(ResizeShort);
      HVD_CASE(Crop);
      HVD_CASE(CropArea);
      HVD_CASE(CenterCrop);
      HVD_CASE(RandomCrop);
      HVD_CASE(Pad);
      HVD_CASE(Mirror);
      HVD_CASE(Warp);
      HVD_CASE(Rotate);
      HVD_CASE(Recolour);
      HVD_CASE(Reorder);
      HVD_CASE(MapBytes);
      HVD_CASE(ScaleBytes);
      HVD_CASE(ShiftHsv);
      HVD_CASE(KernelBlur);
      HVD_CASE(Erase);
      HVD_CASE(ScaleSaturation);
      HVD_CASE(AddNoise);
#undef HVD_CASE
    }
  }

  void draw(const op::Let& op) { number_.variables[op.variable] = number_(op.value); }

  void draw(const op::Choose& op) {
    const int branch = rounded(number_(op.branch));
    if (number_.expect(0 <= branch && branch < op.count)) draw(op.branches[branch]);
  }

  void draw(const op::Resize& op) {
    const int height = rounded(number_(op.height)), width = rounded(number_(op.width));
    resize({height, width}, op.scaling);
  }

  void draw(const op::ResizeShort& op) {
    const double shorter = std::min(size_.height, size_.width),
                 longer = std::max(size_.height, size_.width), limit = op.longest;
    double new_short = number_(op.side), new_long = std::floor(new_short * longer / shorter);
    if (limit && (!new_short || new_long > limit)) {
      new_short = std::floor(new_short ? limit * new_short / new_long : limit * shorter / longer);
      new_long = limit;
    }
    if (size_.width > size_.height) std::swap(new_short, new_long);
    resize({rounded(new_long), rounded(new_short)}, op.scaling);
  }

  void draw(const op::Crop& op) {
    const Rect box{rounded(number_(op.top)), rounded(number_(op.left)), rounded(number_(op.height)),
                   rounded(number_(op.width))};
    if (!number_.expect(std::max(std::abs(box.top), std::abs(box.left)) <= kLongestSide)) return;
    const bool is_inside = std::min(box.top, box.left) >= 0 && box.bottom() <= size_.height &&
                           box.right() <= size_.width;
    add(is_inside ? Action::kCrop : Action::kPad, box, &kBlack);
  }

  void draw(const op::CropArea& op) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const auto [width, height] = box_sides(op.library, op.share, op.log_ratio, 1);
      // timm takes an empty box, and fails on it.
      number_.expect(op.library == Library::kTorch || (width && height));
      if (0 < width && width <= size_.width && 0 < height && height <= size_.height) {
        add(Action::kCrop, placed({height, width}, op.library));
        return;
      }
    }
    auto [height, width] = size_;
    const double own_ratio = static_cast<double>(width) / height;
    if (own_ratio < op.ratio.least) height = rounded(width / op.ratio.least);
    if (own_ratio > op.ratio.most) width = rounded(height * op.ratio.most);
    add(Action::kCrop, {(size_.height - height) / 2, (size_.width - width) / 2, height, width});
  }

  void draw(const op::CenterCrop& op) {
    const int down = std::max(op.height - size_.height, 0);
    const int across = std::max(op.width - size_.width, 0);
    number_.expect(op.may_pad || !(down | across));
    pad(across / 2, down / 2, (across + 1) / 2, (down + 1) / 2, kBlack);
    add(Action::kCrop, {rounded((size_.height - op.height) / 2.0),
                        rounded((size_.width - op.width) / 2.0), op.height, op.width});
  }

  void draw(const op::RandomCrop& op) {
    const auto lacking = [&](int wanted, int padded) {
      return op.pad_if_needed ? std::max(wanted - padded, 0) : 0;
    };
    const int down = lacking(op.height, op.top + size_.height + op.bottom);
    const int across = lacking(op.width, op.left + size_.width + op.right);
    if (op.draws == CropDraws::kEachUnlessExact) {
      pad(op.left + across, op.top + down, op.right + across, op.bottom + down, op.border);
    } else {  // v1 pads what it has padded, which mirrors differently
      pad(op.left, op.top, op.right, op.bottom, op.border);
      pad(across, down, across, down, op.border);
    }
    const int spare_down = size_.height - op.height, spare_across = size_.width - op.width;
    if (!number_.expect(spare_down >= 0 && spare_across >= 0)) return;
    const bool both = op.draws == CropDraws::kAlways ||
                      (op.draws == CropDraws::kBothUnlessExact && (spare_down || spare_across));
    const int top = both || spare_down ? number_.torch().below(spare_down + 1) : 0;
    const int left = both || spare_across ? number_.torch().below(spare_across + 1) : 0;
    add(Action::kCrop, {top, left, op.height, op.width});
  }

  void draw(const op::Pad& op) {
    const int left = rounded(number_(op.left)), top = rounded(number_(op.top));
    const int right = rounded(number_(op.right)), bottom = rounded(number_(op.bottom));
    pad(left, top, right, bottom, op.border);
  }

  void draw(const op::Mirror& op) {
    const bool swaps = op.mirroring == Mirroring::kDiagonal;
    add(Action::kMirror, Rect::all(swaps ? Size{size_.width, size_.height} : size_), &op);
  }

  void draw(const op::Warp& op) {
    Matrix matrix;
    for (int n = 0; n < 6; ++n) matrix[n] = number_(op.matrix[n]);
    warp(matrix, size_, op.sampling);
  }

  void draw(const op::Rotate& op) {
    const double degrees = number_(op.degrees), within_a_turn = std::fmod(degrees, 360);
    const double angle = -(within_a_turn + (within_a_turn < 0 ? 360 : 0)) * (M_PI / 180);
    // Pillow keeps 15 decimals, which makes quarter turns exact.
    const double cosine = std::nearbyint(std::cos(angle) * 1e15) / 1e15;
    const double sine = std::nearbyint(std::sin(angle) * 1e15) / 1e15;
    const double x = op.has_centre ? op.centre[0] : size_.width / 2.0;
    const double y = op.has_centre ? op.centre[1] : size_.height / 2.0;
    Matrix m{cosine, sine,   cosine * -x + sine * -y + x,
             -sine,  cosine, -sine * -x + cosine * -y + y};
    Size to = size_;
    if (op.expand && !op.has_centre && (sine == 0 || cosine == 0)) {
      if (cosine == 0) to = {size_.width, size_.height};
    } else if (op.expand) {
      to = {extent(m[3], m[4], m[5]), extent(m[0], m[1], m[2])};
    }
    const double left = -(to.width - size_.width) / 2.0, top = -(to.height - size_.height) / 2.0;
    m[2] = m[0] * left + m[1] * top + m[2];
    m[5] = m[3] * left + m[4] * top + m[5];
    warp(m, to, op.sampling);
  }

  void draw(const op::Recolour& op) { recolour(Action::kRecolour, &op, number_(op.amount)); }
  void draw(const op::Reorder& op) { recolour(Action::kReorder, &op, 0); }
  void draw(const op::MapBytes& op) { recolour(Action::kMapBytes, &op, 0); }

  void draw(const op::ScaleBytes& op) {
    change_colours(Action::kScaleBytes, {number_(op.factor), number_(op.offset)});
  }

  void draw(const op::ShiftHsv& op) {
    change_colours(Action::kShiftHsv, {number_(op.hue), number_(op.saturation), number_(op.value)});
  }

  void draw(const op::KernelBlur& op) {
    number_.expect(op.width / 2 < size_.width && op.height / 2 < size_.height);
    recolour(Action::kKernelBlur, &op, number_(op.sigma));
  }

  void draw(const op::Erase& op) {
    const int count = rounded(number_(op.count));
    for (int n = 0; n < count; ++n) {
      for (int attempt = 0; attempt < kAttempts; ++attempt) {
        const auto [height, width] = box_sides(op.library, op.share, op.log_ratio, count);
        if (height >= size_.height || width >= size_.width) continue;
        erase(op, {height, width});
        break;
      }
    }
  }

  void draw(const op::ScaleSaturation& op) { view_.float_edits.saturation = number_(op.factor); }

  void draw(const op::AddNoise& op) {
    view_.float_edits.noise_sigma = std::abs(number_(op.sigma));
    view_.float_edits.noise_seed = static_cast<uint32_t>(number_(op.seed));
    expect_many_normals(3 * size_.area());
  }

  Edit& add(Action action, Rect output, const void* arguments = nullptr) {
    view_.edits.push_back({action, size_, output, arguments});
    size_ = output.size();
    number_.expect(std::min(size_.height, size_.width) > 0 &&
                   std::max(size_.height, size_.width) <= kLongestSide);
    return view_.edits.back();
  }

  void recolour(Action action, const void* op, double amount) {
    if (view_.program->ending.writing != Writing::kMask)
      add(action, Rect::all(size_), op).amount = amount;
  }

  void change_colours(Action action, const Matrix& amounts) {
    for (const double amount : amounts) number_.expect(std::abs(amount) < kLongestSide);
    add(action, Rect::all(size_)).matrix = amounts;
  }

  void resize(Size to, const Scaling& scaling) {
    const Size from = add(Action::kResize, Rect::all(to), &scaling).input;
    number_.expect(number_.is_sure() && is_certain_nearest(from, to, scaling.filter));
  }

  void pad(int left, int top, int right, int bottom, const Border& border) {
    if (!(left | top | right | bottom)) return;
    // Pillow's images are mirrored again and again; tensors are refused.
    const bool fits = std::max(left, right) < size_.width && std::max(top, bottom) < size_.height;
    number_.expect(fits || border.mode == Padding::kConstant || border.mode == Padding::kEdge);
    add(Action::kPad, Rect::between(-top, -left, size_.height + bottom, size_.width + right),
        &border);
  }

  void warp(const Matrix& matrix, Size to, const Sampling& sampling) {
    if (matrix == Matrix{1, 0, 0, 0, 1, 0} && to == size_) return;
    Edit& edit = add(Action::kWarp, Rect::all(to), &sampling);
    edit.matrix = matrix;
    number_.expect(number_.is_sure() && is_certain_warp(matrix, edit.input, to, sampling));
  }

  // How many whole pixels the image's corners span under one row of a matrix.
  int extent(double per_column, double per_row, double offset) const {
    double least = INFINITY, most = -INFINITY;
    for (const int x : {0, size_.width}) {
      for (const int y : {0, size_.height}) {
        const double place = per_column * x + per_row * y + offset;
        least = std::min(least, place), most = std::max(most, place);
      }
    }
    return rounded(std::ceil(most) - std::floor(least));
  }

  // The two sides of a box with a drawn share of the area, the first longer by a drawn ratio.
  std::pair<int, int> box_sides(Library library, Range share, Range log_ratio, int boxes) {
    const double area = number_.uniform(library, share) * static_cast<double>(size_.area()) / boxes;
    const double exact_ratio = std::exp(number_.uniform(library, log_ratio));
    const bool in_torch = library == Library::kTorch;
    const double ratio = in_torch ? static_cast<float>(exact_ratio) : exact_ratio;
    const double first = std::sqrt(area * ratio), second = std::sqrt(area / ratio);
    number_.expect(!in_torch || !(is_nearly_a_tie(first) || is_nearly_a_tie(second)));
    return {rounded(first), rounded(second)};
  }

  Rect placed(Size box, Library library) {
    const int top = number_.below(library, size_.height - box.height + 1);
    return {top, number_.below(library, size_.width - box.width + 1), box.height, box.width};
  }

  // The noise is torch's in any case, and is drawn before the place.
  void erase(const op::Erase& op, Size box) {
    Patch& patch = view_.patches.emplace_back();
    patch.entry = op.entry;
    patch.noise = op.noise;
    if (op.noise) {
      const size_t count = view_.program->ending.channels * box.area();
      patch.twister = number_.twister(Library::kTorch);
      if (expect_many_normals(count)) number_.torch().fill_normal(nullptr, count);
    }
    patch.place = placed(box, op.library);
  }

  // torch draws fewer than 16 normal numbers in another way.
  bool expect_many_normals(size_t count) { return number_.expect(count >= 16); }

  View& view_;
  Size& size_;
  Calculator number_;
};

}  // namespace

bool draw_view(const ViewProgram& program, Size source, const Block& edits, Generators& generators,
               View& view) {
  view.program = &program;
  view.edits.clear();
  view.patches.clear();
  view.float_edits = {};
  view.size = source;
  Drawer drawer(generators, view);
  return drawer.draw(edits) && drawer.draw(program.ops);
}

}  // namespace hvd
