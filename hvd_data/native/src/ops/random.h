// torch's CPU generator, a Mersenne Twister, and the way in which its samplers consume it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hvd {

class Generator {
 public:
  void seed(uint32_t seed, int64_t skipped = 0);
  // The 32-bit words taken since then.
  int64_t draws() const { return draws_; }

  float rand() { return to_unit(next()); }
  float uniform(double least, double most);
  int randint(int count) { return static_cast<int>(next() % static_cast<uint32_t>(count)); }
  std::array<int, 4> randperm4();
  // `normal_()` of a contiguous tensor of at least 16 floats, straight after seeding.
  void fill_normal(float* to, size_t count);

 private:
  static constexpr int kWords = 624;
  static float to_unit(uint32_t word) { return static_cast<int>(word & 0xFFFFFF) * 0x1p-24f; }
  uint32_t next();
  void fill_uniform(float* to, size_t count);
  void twist();

  uint32_t state_[kWords + 1];
  int64_t draws_;
};

}  // namespace hvd
