#include "ops/random.h"

#include <cmath>

#include "codecs/bytes.h"
#include "cpu.h"

namespace hvd {
namespace {

uint32_t tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9D2C5680;
  word ^= (word << 15) & 0xEFC60000;
  return word ^ (word >> 18);
}

// Series in place of the library's functions, which would not vectorise. Good to about 1e-7.
float logarithm(float x) {
  const int bits = load<int>(&x), exponent = (bits - 0x3F3504F3) >> 23;
  const int reduced = bits - exponent * (1 << 23);  // from sqrt(1/2) to sqrt(2)
  const float mantissa = load<float>(&reduced), z = (mantissa - 1) / (mantissa + 1), zz = z * z;
  return exponent * 0.69314718f +
         z * (2 + zz * (2.f / 3 + zz * (2.f / 5 + zz * (2.f / 7 + zz * (2.f / 9)))));
}

// For -1/4 to 5/4 turns.
float sine_of_turns(float turns) {
  const int half_turns = static_cast<int>(2 * turns + 0.5f);
  const float x = (turns - 0.5f * half_turns) * (half_turns & 1 ? -6.2831853f : 6.2831853f),
              xx = x * x;
  return x * (1 + xx * (-1.f / 6 +
                        xx * (1.f / 120 +
                              xx * (-1.f / 5040 + xx * (1.f / 362880 + xx * (-1.f / 39916800))))));
}

// Box and Muller's transform, paired as torch pairs it: eight radii, then eight angles.
void to_normal(float* values, size_t count) {
  vectorised([=] {
    for (float* sixteen = values; sixteen < values + count; sixteen += 16) {
#pragma GCC unroll 1
      for (int n = 0; n < 8; ++n) {
        const float radius = std::sqrt(-2 * logarithm(1 - sixteen[n])), turns = sixteen[n + 8];
        sixteen[n] = radius * sine_of_turns(turns + 0.25f);
        sixteen[n + 8] = radius * sine_of_turns(turns);
      }
    }
  });
}

}  // namespace

void Generator::seed(uint32_t seed, int64_t skipped) {
  state_[0] = seed;
  for (uint32_t n = 1; n < kWords; ++n) state_[n] = seed = 1812433253 * (seed ^ (seed >> 30)) + n;
  for (draws_ = 0; draws_ < skipped;) next();
}

float Generator::uniform(double least, double most) {
  const float from = static_cast<float>(least), span = static_cast<float>(most) - from;
  return static_cast<float>(static_cast<double>(rand()) * span + from);
}

std::array<int, 4> Generator::randperm4() {
  std::array<int, 4> order{0, 1, 2, 3};
  for (int n = 0; n < 3; ++n) std::swap(order[n], order[n + randint(4 - n)]);
  return order;
}

void Generator::fill_normal(float* to, size_t count) {
  fill_uniform(to, count);
  to_normal(to, count / 16 * 16);
  if (count % 16 == 0) return;
  fill_uniform(to + count - 16, 16);
  to_normal(to + count - 16, 16);
}

uint32_t Generator::next() {
  if (draws_ % kWords == 0) twist();
  return tempered(state_[draws_++ % kWords]);
}

void Generator::fill_uniform(float* to, size_t count) {
  for (; count >= kWords && draws_ % kWords == 0; count -= kWords, to += kWords, draws_ += kWords) {
    twist();
    vectorised([to, state = state_] {
      for (int n = 0; n < kWords; ++n) to[n] = to_unit(tempered(state[n]));
    });
  }
  std::generate_n(to, count, [this] { return rand(); });
}

void Generator::twist() {
  constexpr int kAhead = 397;
  vectorised([state = state_] {
    const auto renew = [state](int n, int partner) {
      const uint32_t joined = (state[n] & 0x80000000) | (state[n + 1] & 0x7FFFFFFF);
      state[n] = state[partner] ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF);
    };
    for (int n = 0; n < kWords - kAhead; ++n) renew(n, n + kAhead);
    state[kWords] = state[0];
    for (int n = kWords - kAhead; n < kWords; ++n) renew(n, n + kAhead - kWords);
  });
}

}  // namespace hvd
