// Random programs, of every op, within what the compiler would ever ask for.
#pragma once

#include <memory>
#include <random>
#include <vector>

#include "program.h"

namespace hvd {

struct Dice {
  int operator()(int least, int most) {
    return least + static_cast<int>(engine() % (most - least + 1));
  }
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>((*this)(0, static_cast<int>(last)));
  }
  bool flag() { return engine() & 1; }
  std::mt19937 engine;
};

class RandomProgram {
 public:
  static constexpr int kEntries = 264;

  explicit RandomProgram(Dice& roll) : roll_(roll) {
    for (int count = roll(1, 2); count; --count) views.push_back(view());
    if (roll.flag()) edits = block(2);
  }

  std::vector<ViewProgram> views;
  Block edits{};

 private:
  template <class T>
  const T* kept(std::vector<T> values) {
    const auto owned = std::make_shared<std::vector<T>>(std::move(values));
    kept_.push_back(owned);
    return owned->data();
  }
  template <class Arguments>
  Op made(Code code, Arguments arguments) {
    return {code, kept<Arguments>({arguments})};
  }
  Number formula(Formula kind, std::vector<Number> operands) {
    return {kind, static_cast<int>(operands.size()), 0, kept(operands)};
  }
  static Number fixed(double value) { return {Formula::kConstant, 0, value, nullptr}; }
  Number between(double least, double most) {
    if (!roll_(0, 3)) return fixed(roll_.flag() ? least : most);
    return formula(Formula::kTorchUniform, {fixed(least), fixed(most)});
  }
  // Any value at all, infinities and NaN included.
  Number wild(int depth = 0) {
    if (depth > 2) return fixed(roll_(-3, 9));
    const Formula kind = roll_.up_to(Formula::kNumpyBelow);
    if (kind <= Formula::kVariable) return {kind, 0, 1.0 * roll_(0, kVariableCount - 1), nullptr};
    return formula(kind, {wild(depth + 1), wild(depth + 1), wild(depth + 1)});
  }

  Block block(int depth) {
    std::vector<Op> ops;
    for (int count = roll_(0, 4 - depth); count; --count) ops.push_back(edit(depth));
    return {kept(ops), static_cast<int>(ops.size())};
  }

  Op edit(int depth) {
    const int height = roll_(1, 70), width = roll_(1, 70);
    const Scaling scaling{roll_.up_to(Filter::kOpencvNearest), roll_.flag(), roll_.flag()};
    const Border border{roll_.up_to(Padding::kSymmetric), {1, 2, 3}};
    const Filter smooth = roll_.up_to(Filter::kBicubic);
    const Sampling sampling{
        roll_.flag() ? smooth : Filter::kNearest, {1, 2, 3}, roll_.flag(), roll_.flag()};
    const auto margin = [&] { return roll_(0, 9); };
    const auto slope = [&] { return roll_(0, 7) ? between(-2, 2) : wild(); };
    switch (const Code code = roll_.up_to(Code::kKernelBlur)) {
      case Code::kLet:
        return made(code, op::Let{roll_(0, kVariableCount - 1), wild()});
      case Code::kChoose:
        return made(code, op::Choose{roll_.flag() ? wild() : between(0, 1),
                                     kept<Block>({block(depth + 1), block(depth + 1)}), 2});
      case Code::kResize:
        return made(code, op::Resize{fixed(height), fixed(width), scaling});
      case Code::kResizeShort:
        return made(code, op::ResizeShort{fixed(roll_.flag() * height), height + width, scaling});
      case Code::kCrop:
        return made(code, op::Crop{between(-80, 80), slope(), fixed(height), fixed(width)});
      case Code::kCropArea:
        return made(code,
                    op::CropArea{{0.01, 1.0 * roll_(1, 3)}, {0.2, 5}, {-1.6, 1.6}, library()});
      case Code::kCenterCrop:
        return made(code, op::CenterCrop{height, width, roll_.flag()});
      case Code::kRandomCrop:
        return made(code, op::RandomCrop{height, width, margin(), margin(), margin(), margin(),
                                         roll_.flag(), roll_.up_to(CropDraws::kAlways), border});
      case Code::kPad:
        return made(code, op::Pad{fixed(margin()), fixed(margin()), fixed(margin()),
                                  fixed(margin()), border});
      case Code::kMirror:
        return made(code, op::Mirror{roll_.up_to(Mirroring::kDiagonal)});
      case Code::kWarp:
        return made(
            code, op::Warp{{slope(), slope(), between(-99, 99), slope(), slope(), between(-99, 99)},
                           sampling});
      case Code::kRotate:
        return made(code,
                    op::Rotate{between(-450, 450), roll_.flag(), roll_.flag(), {-9, 40}, sampling});
      case Code::kRecolour:
        return recolour();
      case Code::kReorder:
        return made(code, op::Reorder{{roll_(0, 2), roll_(0, 2), roll_(0, 2)}});
      case Code::kScaleBytes:
        return made(code, op::ScaleBytes{slope(), between(-300, 300)});
      case Code::kShiftHsv:
        return made(code, op::ShiftHsv{between(-400, 400), slope(), between(-300, 300)});
      case Code::kMapBytes:
        return made(code, op::MapBytes{{9, 200, 31}});
      default:
        return made(code,
                    op::KernelBlur{2 * roll_(0, 12) + 1, 2 * roll_(0, 12) + 1, between(1e-6, 9)});
    }
  }

  Op recolour() {
    const Adjustment adjustment = roll_.up_to(Adjustment::kBoxBlur);
    const double most = adjustment == Adjustment::kBoxBlur ? 100 : 1e4;
    const Number amount =
        adjustment == Adjustment::kHue ? between(-0.5, 0.5) : between(0, roll_.flag() ? 8 : most);
    return made(Code::kRecolour, op::Recolour{adjustment, amount, roll_.flag()});
  }

  Library library() { return roll_.flag() ? Library::kTorch : Library::kPython; }

  ViewProgram view() {
    static const std::vector<uint8_t> table(3 * kEntries * 8, 7);
    const Writing writing = roll_(0, 2) ? Writing::kLookUp : roll_.up_to(Writing::kPyramid);
    Ending ending{writing,          roll_.flag() ? 3 : 1,
                  1 << roll_(0, 3), roll_.flag(),
                  table.data(),     kEntries,
                  roll_(1, 4),      2};
    std::vector<Op> ops{made(Code::kChoose, op::Choose{fixed(0), kept<Block>({block(0)}), 1})};
    if (writing == Writing::kMask) ending.channels = roll_(1, 2);
    if (writing == Writing::kPyramid && roll_.flag()) {
      ops.push_back(made(Code::kScaleSaturation, op::ScaleSaturation{between(0.5, 1.5)}));
      ops.push_back(made(Code::kAddNoise, op::AddNoise{between(-3, 3), between(0, 1e6)}));
    }
    if (writing == Writing::kLookUp && roll_.flag()) {
      const bool noise = ending.element_bytes == 4;
      ops.push_back(
          made(Code::kErase,
               op::Erase{fixed(roll_(1, 3)), {0, 1}, {-2, 2}, library(), kEntries - 2, noise}));
    }
    return {0, roll_.flag(), {kept(ops), static_cast<int>(ops.size())}, ending};
  }

  Dice& roll_;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace hvd
