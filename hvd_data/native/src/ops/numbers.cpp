#include "ops/numbers.h"

#include <cmath>

namespace hvd {

int Calculator::rounded(double value) {
  constexpr double kFurthest = 1 << 28;
  return std::abs(value) < kFurthest ? static_cast<int>(std::nearbyint(value)) : kFurthest;
}

double Calculator::uniform(Library library, Range range) {
  return library == Library::kTorch ? torch().uniform(range.least, range.most)
                                    : python().uniform(range.least, range.most);
}

int Calculator::below(Library library, int count) {
  if (!expect(count > 0)) return 0;
  if (library == Library::kNumpy) return numpy_below(twister(library), count);
  return library == Library::kTorch ? torch().below(count) : python().below(count);
}

double Calculator::operator()(const Number& number) {
  const Formula formula = number.formula;
  if (formula == Formula::kPick || formula == Formula::kRank ||
      formula == Formula::kTorchMultinomial)
    return of_many(number);
  const double a = number.count > 0 ? (*this)(number.operands[0]) : 0;
  const double b = number.count > 1 ? (*this)(number.operands[1]) : 0;
  // clang-format off
  switch (formula) {
    case Formula::kVariable: return variables[static_cast<int>(number.value)];
    case Formula::kHeight: return size_.height;
    case Formula::kWidth: return size_.width;
    case Formula::kAdd: return a + b;
    case Formula::kSubtract: return a - b;
    case Formula::kMultiply: return a * b;
    case Formula::kDivide: return a / b;
    case Formula::kLeast: return std::min(a, b);
    case Formula::kMost: return std::max(a, b);
    case Formula::kLess: return a < b;
    case Formula::kLessOrEqual: return a <= b;
    case Formula::kFloor: return std::floor(a);
    case Formula::kRound: return std::nearbyint(a);
    case Formula::kTruncateSurely:
      expect(a == 0 || std::abs(a - std::nearbyint(a)) > 1e-6 * std::abs(a));
      [[fallthrough]];
    case Formula::kTruncate: return std::trunc(a);
    case Formula::kToFloat32: return static_cast<float>(a);
    case Formula::kSqrt: return std::sqrt(a);
    case Formula::kExp: return std::exp(a);
    case Formula::kLog: return std::log(a);
    case Formula::kCos: return std::cos(a);
    case Formula::kSin: return std::sin(a);
    case Formula::kTan: return std::tan(a);
    case Formula::kTorchRand: return torch().rand();
    case Formula::kTorchUniform: return torch().uniform(a, b);
    case Formula::kTorchBelow: return below(Library::kTorch, rounded(a));
    case Formula::kPythonRandom: return python().random();
    case Formula::kPythonBelow: return below(Library::kPython, rounded(a));
    case Formula::kPythonGauss: return python().gauss();
    case Formula::kNumpyBelow: return below(Library::kNumpy, rounded(a));
    default: return number.value;
  }
  // clang-format on
}

double Calculator::of_many(const Number& number) {
  const auto operand = [&](int n) { return (*this)(number.operands[n]); };
  if (number.formula == Formula::kTorchMultinomial) {
    // torch runs a race of exponential waiting times.
    int winner = 0;
    float best = -1;
    for (int n = 0; n < number.count; ++n) {
      const float speed = static_cast<float>(operand(n)) / torch().exponential();
      if (speed > best) best = speed, winner = n;
    }
    return winner;
  }
  const double first = operand(0);
  if (number.formula == Formula::kPick)
    return expect(0 <= first && first < number.count - 1) ? operand(1 + static_cast<int>(first))
                                                          : 0;
  int reached = 0;
  for (int n = 1; n < number.count; ++n) reached += operand(n) <= first;
  return reached;
}

}  // namespace hvd
