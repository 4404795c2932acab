// Inverse DCTs straight to a half, a quarter or an eighth of a block's side.
#include <cstring>

#include "codecs/jpeg_pixels.h"
#include "cpu.h"

namespace hvd {
namespace {

// Each output averages neighbours of the full transform: cosines summed, in units of 2^-13.
constexpr int kToFour[4][8] = {{16384, 20995, 15137, 7373, 0, -4926, -6270, -4176},
                               {16384, 8697, -15137, -17799, 0, 11893, 6270, -1730},
                               {16384, -8697, -15137, 17799, 0, -11893, 6270, 1730},
                               {16384, -20995, 15137, -7373, 0, 4926, -6270, 4176}};
constexpr int kToTwo[2][8] = {{32768, 29692, 0, -10426, 0, 6967, 0, -5906},
                              {32768, -29692, 0, 10426, 0, -6967, 0, 5906}};
constexpr int kWild = 1 << 13, kBeyondClipping = 512;
constexpr int kAtOnce = 32;  // blocks

template <int kSide>
constexpr int factor(int output, int input) {
  if constexpr (kSide == 4) return kToFour[output][input];
  return kToTwo[output][input];
}

// The sum wraps, so that wild values are an error only once they have been noticed.
template <int kSide, int kShift, class Input>
int transformed(int output, Input input) {
  unsigned sum = 1u << (kShift - 1);
#pragma GCC unroll 8
  for (int n = 0; n < 8; ++n) sum += static_cast<unsigned>(factor<kSide>(output, n)) * input(n);
  return static_cast<int>(sum) >> kShift;
}

template <int kSide>
void transform_blocks_portably(const int16_t* blocks, int count, const int16_t* quantiser,
                               uint8_t* strip, ptrdiff_t stride) {
  constexpr int kColumnShift = kSide == 4 ? 12 : 13, kRowShift = kColumnShift + 7;
  int rows[kSide][kAtOnce * 8], magnitudes = 0, results = 0;
  for (int block = 0; block < count; ++block) {
    int16_t values[64];
    for (int n = 0; n < 64; ++n)
      values[n] = static_cast<int16_t>(blocks[64 * block + n] * quantiser[n]);
    int16_t own = 0;
    for (const int16_t value : values) own |= value ^ (value >> 15);
    magnitudes |= own;
#pragma GCC unroll 1
    for (int x = 0; x < 8; ++x) {
#pragma GCC unroll 4
      for (int y = 0; y < kSide; ++y)
        rows[y][8 * block + x] =
            transformed<kSide, kColumnShift>(y, [&](int n) { return values[8 * n + x]; });
    }
  }
  for (int y = 0; y < kSide; ++y) {
    const int* row = rows[y];
    uint8_t* to = strip + y * stride;
    for (int n = 0; n < 8 * count; ++n) magnitudes |= std::abs(row[n]) >> 1;
    HVD_INDEPENDENT
    for (int block = 0; block < count; ++block) {
#pragma GCC unroll 4
      for (int x = 0; x < kSide; ++x) {
        const int value =
            transformed<kSide, kRowShift>(x, [&](int n) { return row[8 * block + n]; });
        results |= std::abs(value);
        to[kSide * block + x] = to_byte(value + 128);
      }
    }
  }
  require(magnitudes < kWild && results < kBeyondClipping);
}

#ifdef HVD_AVX2
// Factors are negated and their sums subtracted, since 16 bits hold -32768 but not 32768.
template <int kSide>
HVD_AVX2 inline __m256i negated_factors(int output) {
  const auto at = [=](int input) { return static_cast<short>(-factor<kSide>(output, input)); };
  return _mm256_broadcastsi128_si256(
      _mm_setr_epi16(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)));
}

template <int kShift>
HVD_AVX2 inline __m256i rounded(__m256i negated_sum) {
  return _mm256_srai_epi32(_mm256_sub_epi32(_mm256_set1_epi32(1 << (kShift - 1)), negated_sum),
                           kShift);
}

// Two blocks at a time, one in each lane.
template <int kSide>
HVD_AVX2 void transform_blocks_avx2(const int16_t* blocks, int count, const int16_t* quantiser,
                                    uint8_t* strip, ptrdiff_t stride) {
  constexpr int kColumnShift = kSide == 4 ? 12 : 13, kRowShift = kColumnShift + 7;
  __m256i inputs = _mm256_setzero_si256(), columns = inputs, results = inputs;
  for (int block = 0; block < count; block += 2) {
    const int other = std::min(block + 1, count - 1);
    __m256i values[8], rows[kSide];
#pragma GCC unroll 8
    for (int n = 0; n < 8; ++n) {
      const __m256i both = load_lanes(blocks + 64 * block + 8 * n, blocks + 64 * other + 8 * n);
      values[n] = _mm256_mullo_epi16(both, _mm256_broadcastsi128_si256(load16(quantiser + 8 * n)));
      inputs =
          _mm256_or_si256(inputs, _mm256_xor_si256(values[n], _mm256_srai_epi16(values[n], 15)));
    }
#pragma GCC unroll 4
    for (int y = 0; y < kSide; ++y) {
      __m256i left = _mm256_setzero_si256(), right = left;
#pragma GCC unroll 4
      for (int n = 0; n < 8; n += 2) {
        const __m256i pair = factors(-factor<kSide>(y, n), -factor<kSide>(y, n + 1));
        left = _mm256_add_epi32(
            left, _mm256_madd_epi16(_mm256_unpacklo_epi16(values[n], values[n + 1]), pair));
        right = _mm256_add_epi32(
            right, _mm256_madd_epi16(_mm256_unpackhi_epi16(values[n], values[n + 1]), pair));
      }
      rows[y] = _mm256_packs_epi32(rounded<kColumnShift>(left), rounded<kColumnShift>(right));
      columns = _mm256_or_si256(columns, _mm256_abs_epi16(rows[y]));
    }
    __m256i fours[4] = {};  // of the block's pixels, row by row
#pragma GCC unroll 4
    for (int four = 0; four < kSide * kSide / 4; ++four) {
      __m256i parts[4];
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n)
        parts[n] =
            _mm256_madd_epi16(rows[(4 * four + n) / kSide], negated_factors<kSide>(n % kSide));
      fours[four] = rounded<kRowShift>(_mm256_hadd_epi32(_mm256_hadd_epi32(parts[0], parts[1]),
                                                         _mm256_hadd_epi32(parts[2], parts[3])));
    }
    const __m256i upper = _mm256_packs_epi32(fours[0], fours[1]);
    const __m256i lower = _mm256_packs_epi32(fours[2], fours[3]);
    results =
        _mm256_or_si256(results, _mm256_or_si256(_mm256_abs_epi16(upper), _mm256_abs_epi16(lower)));
    uint8_t pixels[32];
    store32(pixels, _mm256_xor_si256(_mm256_packs_epi16(upper, lower), _mm256_set1_epi8(-128)));
#pragma GCC unroll 4
    for (int y = 0; y < kSide; ++y) {
      std::memcpy(strip + y * stride + kSide * block, pixels + kSide * y, kSide);
      std::memcpy(strip + y * stride + kSide * other, pixels + 16 + kSide * y, kSide);
    }
  }
  require(_mm256_testz_si256(inputs, _mm256_set1_epi16(-kWild)) &&
          _mm256_testz_si256(columns, _mm256_set1_epi16(-2 * kWild)) &&
          _mm256_testz_si256(results, _mm256_set1_epi16(-kBeyondClipping)));
}
#endif

template <int kSide>
void transform_blocks(const int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                      ptrdiff_t stride) {
#ifdef HVD_AVX2
  if (use_avx2) return transform_blocks_avx2<kSide>(blocks, count, quantiser, strip, stride);
#endif
  transform_blocks_portably<kSide>(blocks, count, quantiser, strip, stride);
}

}  // namespace

void inverse_dct_reduced(int16_t* blocks, int count, const int16_t* quantiser, int side,
                         uint8_t* strip, ptrdiff_t stride) {
  if (side == 4) transform_blocks<4>(blocks, count, quantiser, strip, stride);
  if (side == 2) transform_blocks<2>(blocks, count, quantiser, strip, stride);
  for (int block = 0; side == 1 && block < count; ++block) {
    const int mean = (blocks[64 * block] * quantiser[0] + 4) >> 3;
    require(std::abs(mean) < kBeyondClipping);
    strip[block] = to_byte(mean + 128);
  }
  std::fill_n(blocks, 64 * count, 0);
}

}  // namespace hvd
