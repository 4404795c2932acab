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

constexpr int kWords = 624;

float to_unit(uint32_t word) { return static_cast<int>(word & 0xFFFFFF) * 0x1p-24f; }

void twist(Twister& twister) {
  constexpr int kAhead = 397;
  vectorised([state = twister.words] {
    const auto renew = [state](int n, int partner) {
      const uint32_t joined = (state[n] & 0x80000000) | (state[n + 1] & 0x7FFFFFFF);
      state[n] = state[partner] ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF);
    };
    for (int n = 0; n < kWords - kAhead; ++n) renew(n, n + kAhead);
    state[kWords] = state[0];
    for (int n = kWords - kAhead; n < kWords; ++n) renew(n, n + kAhead - kWords);
  });
  twister.position = 0;
}

uint32_t next(Twister& twister) {
  if (twister.position >= kWords) twist(twister);
  return tempered(twister.words[twister.position++]);
}

int bit_length(uint32_t number) { return number ? 32 - __builtin_clz(number) : 0; }

void spread(uint32_t* words, uint32_t seed) {
  words[0] = seed;
  for (uint32_t n = 1; n < kWords; ++n) words[n] = seed = 1812433253 * (seed ^ (seed >> 30)) + n;
}

// The twister's seeding from an array, for an array of one word.
void stir_in(uint32_t* words, uint32_t key) {
  int at = 1;
  const auto stir = [&](uint32_t factor, uint32_t addend) {
    words[at] = (words[at] ^ ((words[at - 1] ^ (words[at - 1] >> 30)) * factor)) + addend;
    if (++at < kWords) return;
    words[0] = words[kWords - 1];
    at = 1;
  };
  for (int n = 0; n < kWords; ++n) stir(1664525, key);
  for (int n = 1; n < kWords; ++n) stir(1566083941, -static_cast<uint32_t>(at));
  words[0] = 0x80000000;
}

}  // namespace

void seed_twister(Twister& twister, Library library, uint32_t seed) {
  spread(twister.words, library == Library::kPython ? 19650218 : seed);
  if (library == Library::kPython) stir_in(twister.words, seed);
  twister.position = kWords;
}

float TorchRandom::rand() { return to_unit(next(twister_)); }

float TorchRandom::uniform(double least, double most) {
  const float from = static_cast<float>(least), span = static_cast<float>(most) - from;
  return static_cast<float>(static_cast<double>(rand()) * span + from);
}

int TorchRandom::below(int count) {
  return static_cast<int>(next(twister_) % static_cast<uint32_t>(count));
}

float TorchRandom::exponential() {
  const uint64_t high = next(twister_) & 0x1FFFFF, low = next(twister_);
  return static_cast<float>(-std::log1p(-static_cast<double>(high << 32 | low) * 0x1p-53));
}

void TorchRandom::fill_normal(float* to, size_t count) {
  fill_uniform(to, count);
  if (to) to_normal(to, count / 16 * 16);
  if (count % 16 == 0) return;
  fill_uniform(to ? to + count - 16 : nullptr, 16);
  if (to) to_normal(to + count - 16, 16);
}

void TorchRandom::fill_uniform(float* to, size_t count) {
  for (size_t done = 0; done < count;) {
    if (twister_.position >= kWords) twist(twister_);
    const int run = static_cast<int>(std::min<size_t>(kWords - twister_.position, count - done));
    if (to) {
      vectorised([run, to = to + done, words = twister_.words + twister_.position] {
        for (int n = 0; n < run; ++n) to[n] = to_unit(tempered(words[n]));
      });
    }
    twister_.position += run;
    done += run;
  }
}

double PythonRandom::random() {
  const uint64_t high = next(twister_) >> 5, low = next(twister_) >> 6;
  return static_cast<double>(high << 26 | low) * 0x1p-53;
}

int PythonRandom::below(int count) {
  for (;;) {
    const uint32_t drawn = next(twister_) >> (32 - bit_length(count));
    if (drawn < static_cast<uint32_t>(count)) return static_cast<int>(drawn);
  }
}

double PythonRandom::gauss() {
  if (!(all_.has_gauss = !all_.has_gauss)) return all_.gauss;
  const double angle = random() * (2 * M_PI);
  const double radius = std::sqrt(-2 * std::log(1 - random()));
  all_.gauss = std::sin(angle) * radius;
  return std::cos(angle) * radius;
}

int numpy_below(Twister& twister, int count) {
  const uint32_t most = count - 1, mask = (1u << bit_length(most)) - 1;
  while (most) {
    if (const uint32_t drawn = next(twister) & mask; drawn <= most) return static_cast<int>(drawn);
  }
  return 0;
}

}  // namespace hvd
