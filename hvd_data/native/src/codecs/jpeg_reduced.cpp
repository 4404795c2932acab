// Inverse DCTs straight to a half, a quarter or an eighth of a block's side.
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
void transform_blocks(const int16_t* blocks, int count, const int16_t* quantiser, uint8_t* strip,
                      ptrdiff_t stride) {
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

}  // namespace

void inverse_dct_reduced(int16_t* blocks, int count, const int16_t* quantiser, int side,
                         uint8_t* strip, ptrdiff_t stride) {
  vectorised([=] {
    if (side == 4) transform_blocks<4>(blocks, count, quantiser, strip, stride);
    if (side == 2) transform_blocks<2>(blocks, count, quantiser, strip, stride);
    for (int block = 0; side == 1 && block < count; ++block) {
      const int mean = (blocks[64 * block] * quantiser[0] + 4) >> 3;
      require(std::abs(mean) < kBeyondClipping);
      strip[block] = to_byte(mean + 128);
    }
  });
  std::fill_n(blocks, 64 * count, 0);
}

}  // namespace hvd
