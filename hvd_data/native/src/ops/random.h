// The ways in which torch, Python and NumPy each draw from their Mersenne Twister.
#pragma once

#include <cstddef>

#include "request.h"

namespace hvd {

// As each library's seeding function does with a number of 32 bits.
void seed_twister(Twister& twister, Library library, uint32_t seed);

class TorchRandom {
 public:
  explicit TorchRandom(Twister& twister) : twister_(twister) {}

  float rand();
  float uniform(double least, double most);
  int below(int count);
  float exponential();
  // `normal_()` of a contiguous tensor of at least 16 floats. A null `to` only makes the draws.
  void fill_normal(float* to, size_t count);

 private:
  void fill_uniform(float* to, size_t count);

  Twister& twister_;
};

class PythonRandom {
 public:
  explicit PythonRandom(Generators& generators)
      : twister_(generators.twisters[static_cast<int>(Library::kPython)]), all_(generators) {}

  double random();
  double uniform(double least, double most) { return least + (most - least) * random(); }
  int below(int count);
  double gauss();

 private:
  Twister& twister_;
  Generators& all_;
};

int numpy_below(Twister& twister, int count);

}  // namespace hvd
