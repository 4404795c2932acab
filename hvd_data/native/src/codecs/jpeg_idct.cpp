// The accurate integer inverse DCT (Loeffler, Ligtenberg and Moschytz), multiplied out.
#ifndef __clang__  // GCC 12 warns of the placeholders in its own AVX-512 header
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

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
namespace two_blocks {
using Vector = __m256i;
#define HVD_TARGET HVD_AVX2
#define HVD_OP(name) _mm256_##name
#include "codecs/jpeg_idct_lanes.h"
}  // namespace two_blocks

namespace four_blocks {
using Vector = __m512i;
#define HVD_TARGET HVD_AVX512
#define HVD_OP(name) _mm512_##name
#include "codecs/jpeg_idct_lanes.h"
}  // namespace four_blocks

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
    two_blocks::transform_and_transpose<kColumnShift>(rows);
    for (const __m256i& row : rows) magnitudes = _mm256_or_si256(magnitudes, _mm256_abs_epi16(row));
    two_blocks::transform_and_transpose<kRowShift>(rows);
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

// `count` is a multiple of four.
HVD_AVX512 void inverse_dct_avx512(int16_t* blocks, int count, const int16_t* quantiser,
                                   uint8_t* strip, ptrdiff_t stride) {
  const __m512i by_row = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
  __m512i magnitudes = _mm512_setzero_si512();
  for (; count; count -= 4, blocks += 256, strip += 32) {
    __m512i rows[8];
    for (int y = 0; y < 8; ++y) {
      __m512i row = _mm512_castsi128_si512(load16(blocks + 8 * y));
      row = _mm512_inserti32x4(row, load16(blocks + 64 + 8 * y), 1);
      row = _mm512_inserti32x4(row, load16(blocks + 128 + 8 * y), 2);
      row = _mm512_inserti32x4(row, load16(blocks + 192 + 8 * y), 3);
      rows[y] = _mm512_mullo_epi16(row, _mm512_broadcast_i32x4(load16(quantiser + 8 * y)));
    }
    for (int n = 0; n < 8; ++n) _mm512_storeu_si512(blocks + 32 * n, _mm512_setzero_si512());
    four_blocks::transform_and_transpose<kColumnShift>(rows);
    for (const __m512i& row : rows) magnitudes = _mm512_or_si512(magnitudes, _mm512_abs_epi16(row));
    four_blocks::transform_and_transpose<kRowShift>(rows);
    for (int y = 0; y < 8; y += 2) {
      const __m512i centred = _mm512_packs_epi16(rows[y], rows[y + 1]);
      const __m512i pixels =
          _mm512_permutexvar_epi64(by_row, _mm512_xor_si512(centred, _mm512_set1_epi8(-128)));
      store32(strip + y * stride, _mm512_castsi512_si256(pixels));
      store32(strip + (y + 1) * stride, _mm512_extracti64x4_epi64(pixels, 1));
    }
  }
  require(!_mm512_test_epi16_mask(magnitudes, _mm512_set1_epi16(-kWild)));
}
#endif

}  // namespace

void inverse_dct(int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                 ptrdiff_t stride) {
#ifdef HVD_AVX2
  if (use_avx512) {
    const int most = count / 4 * 4;
    inverse_dct_avx512(blocks, most, quantiser, strip, stride);
    blocks += 64 * most, strip += 8 * most, count -= most;
  }
  if (use_avx2) return inverse_dct_avx2(blocks, count, quantiser, strip, stride);
#endif
  inverse_dct_portable(blocks, count, quantiser, strip, stride);
}

}  // namespace hvd
