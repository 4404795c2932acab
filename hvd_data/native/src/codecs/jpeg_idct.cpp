// The accurate integer inverse DCT (Loeffler, Ligtenberg and Moschytz), multiplied out.
#include "codecs/jpeg_pixels.h"
#include "cpu.h"

namespace hvd {
namespace {

// Outputs n and 7 - n are the sum and the difference of an even part and an odd one.
constexpr int kOne = 1 << 13;
constexpr int kEven[2][2] = {{10703, 4433}, {4433, -10704}};  // of inputs 2 and 6
constexpr int kOdd[4][4] = {{11363, 9633, 6437, 2260},        // of inputs 1, 3, 5 and 7
                            {9633, -2259, -11362, -6436},
                            {6437, -11362, 2261, 9633},
                            {2260, -6436, 9633, -11363}};
constexpr int kColumnShift = 11, kRowShift = 18;
constexpr int kWild = 1 << 14;

// Transforms each column of `from` into a row of `to`. Returns all the magnitudes, or-ed.
template <int kShift>
int transform_columns(const int16_t* from, int16_t* to) {
  int results[8][8], magnitudes = 0;
  for (int x = 0; x < 8; ++x) {
    const auto in = [=](int y) -> int { return from[8 * y + x]; };
    const int sum = (in(0) + in(4)) * kOne, difference = (in(0) - in(4)) * kOne;
    const int outer = in(2) * kEven[0][0] + in(6) * kEven[0][1];
    const int inner = in(2) * kEven[1][0] + in(6) * kEven[1][1];
    const auto emit = [&](int n, int even) {
      const int odd =
          in(1) * kOdd[n][0] + in(3) * kOdd[n][1] + in(5) * kOdd[n][2] + in(7) * kOdd[n][3];
      results[n][x] = (even + odd + (1 << (kShift - 1))) >> kShift;
      results[7 - n][x] = (even - odd + (1 << (kShift - 1))) >> kShift;
    };
    emit(0, sum + outer);
    emit(1, difference + inner);
    emit(2, difference - inner);
    emit(3, sum - outer);
  }
  for (int y = 0; y < 8; ++y) {
    for (int x = 0; x < 8; ++x) magnitudes |= std::abs(results[y][x]);
  }
  for (int x = 0; x < 8; ++x) {
    for (int y = 0; y < 8; ++y) to[8 * x + y] = static_cast<int16_t>(results[y][x]);
  }
  return magnitudes;
}

void inverse_dct_portable(int16_t* block, int count, const int16_t* quantiser, uint8_t* strip,
                          ptrdiff_t stride) {
  for (; count; --count, block += 64, strip += 8) {
    int16_t values[64], turned[64];
    uint8_t pixels[64];
    for (int i = 0; i < 64; ++i) values[i] = static_cast<int16_t>(block[i] * quantiser[i]);
    std::fill_n(block, 64, 0);
    require(transform_columns<kColumnShift>(values, turned) < kWild);
    transform_columns<kRowShift>(turned, values);
    for (int i = 0; i < 64; ++i) pixels[i] = to_byte(values[i] + 128);
    for (int y = 0; y < 8; ++y) std::memcpy(strip + y * stride, pixels + 8 * y, 8);
  }
}

#ifdef HVD_AVX2
// Each vector holds a row of two blocks, one a lane.
template <int kShift, bool kRightHalf>
HVD_AVX2 inline void transform_half(const __m256i* rows, __m256i* to) {
  __m256i pairs[4];
  constexpr int kPaired[4][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};
  for (int n = 0; n < 4; ++n) {
    const __m256i a = rows[kPaired[n][0]], b = rows[kPaired[n][1]];
    pairs[n] = kRightHalf ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
  }
  const __m256i half = _mm256_set1_epi32(1 << (kShift - 1));
  for (int n = 0; n < 4; ++n) {
    const int side = n == 1 || n == 2;
    const __m256i level = _mm256_madd_epi16(pairs[0], factors(kOne, side ? -kOne : kOne));
    const __m256i base = _mm256_add_epi32(level, half);
    const __m256i wave = _mm256_madd_epi16(pairs[1], factors(kEven[side][0], kEven[side][1]));
    const __m256i even = n < 2 ? _mm256_add_epi32(base, wave) : _mm256_sub_epi32(base, wave);
    const __m256i odd =
        _mm256_add_epi32(_mm256_madd_epi16(pairs[2], factors(kOdd[n][0], kOdd[n][1])),
                         _mm256_madd_epi16(pairs[3], factors(kOdd[n][2], kOdd[n][3])));
    to[n] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), kShift);
    to[7 - n] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), kShift);
  }
}

template <int kShift>
HVD_AVX2 inline void transform_and_transpose(__m256i* rows) {
  __m256i left[8], right[8], twos[8], fours[8];
  transform_half<kShift, false>(rows, left);
  transform_half<kShift, true>(rows, right);
  for (int y = 0; y < 8; ++y) rows[y] = _mm256_packs_epi32(left[y], right[y]);
  for (int n = 0; n < 4; ++n) {
    twos[n] = _mm256_unpacklo_epi16(rows[2 * n], rows[2 * n + 1]);
    twos[n + 4] = _mm256_unpackhi_epi16(rows[2 * n], rows[2 * n + 1]);
  }
  for (int n = 0; n < 4; ++n) {
    fours[n / 2 * 4 + n % 2] = _mm256_unpacklo_epi32(twos[2 * n], twos[2 * n + 1]);
    fours[n / 2 * 4 + n % 2 + 2] = _mm256_unpackhi_epi32(twos[2 * n], twos[2 * n + 1]);
  }
  for (int n = 0; n < 4; ++n) {
    rows[2 * n] = _mm256_unpacklo_epi64(fours[2 * n], fours[2 * n + 1]);
    rows[2 * n + 1] = _mm256_unpackhi_epi64(fours[2 * n], fours[2 * n + 1]);
  }
}

HVD_AVX2 void inverse_dct_avx2(int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                               ptrdiff_t stride) {
  __m256i magnitudes = _mm256_setzero_si256();
  for (; count > 0; count -= 2, blocks += 128, strip += 16) {
    __m256i rows[8];
    for (int y = 0; y < 8; ++y) {
      rows[y] = _mm256_mullo_epi16(load_lanes(blocks + 8 * y, blocks + 64 + 8 * y),
                                   _mm256_broadcastsi128_si256(load16(quantiser + 8 * y)));
    }
    for (int n = 0; n < 8; ++n) store32(blocks + 16 * n, _mm256_setzero_si256());
    transform_and_transpose<kColumnShift>(rows);
    for (const __m256i& row : rows) magnitudes = _mm256_or_si256(magnitudes, _mm256_abs_epi16(row));
    transform_and_transpose<kRowShift>(rows);
    for (int y = 0; y < 8; y += 2) {
      const __m256i centred = _mm256_packs_epi16(rows[y], rows[y + 1]);
      const __m256i pixels =
          _mm256_permute4x64_epi64(_mm256_xor_si256(centred, _mm256_set1_epi8(-128)), 0xD8);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(strip + y * stride),
                       _mm256_castsi256_si128(pixels));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(strip + (y + 1) * stride),
                       _mm256_extracti128_si256(pixels, 1));
    }
  }
  require(_mm256_testz_si256(magnitudes, _mm256_set1_epi16(-kWild)));
}
#endif

}  // namespace

void inverse_dct(int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                 ptrdiff_t stride) {
#ifdef HVD_AVX2
  if (use_avx2) return inverse_dct_avx2(blocks, count, quantiser, strip, stride);
#endif
  inverse_dct_portable(blocks, count, quantiser, strip, stride);
}

}  // namespace hvd
