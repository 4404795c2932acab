// Working out a program's formulas, in the arithmetic of Python's floats.
#pragma once

#include "image.h"
#include "ops/random.h"

namespace hvd {

class Calculator {
 public:
  // `size` is the image's, which changes from op to op.
  Calculator(Generators& generators, const Size& size) : generators_(generators), size_(size) {}

  double operator()(const Number& number);
  // Python's round(), which takes ties to the even number, within the range of any image.
  static int rounded(double value);

  Twister& twister(Library library) { return generators_.twisters[static_cast<int>(library)]; }
  TorchRandom torch() { return TorchRandom(twister(Library::kTorch)); }
  PythonRandom python() { return PythonRandom(generators_); }
  double uniform(Library library, Range range);
  int below(Library library, int count);

  // Where a condition fails, the sample is left to the general path.
  bool expect(bool condition) { return is_sure_ &= condition; }
  bool is_sure() const { return is_sure_; }

  double variables[kVariableCount] = {};

 private:
  double of_many(const Number& number);

  Generators& generators_;
  const Size& size_;
  bool is_sure_ = true;
};

}  // namespace hvd
