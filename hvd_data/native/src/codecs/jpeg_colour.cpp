#include "codecs/jpeg_pixels.h"
#include "cpu.h"

namespace hvd {
namespace {

// JFIF's factors in units of 2^-16, less a whole number that makes each fit 16 bits.
constexpr int kRedFromRed = 91881 - 65536, kBlueFromBlue = 116130 - 2 * 65536;
constexpr int kGreenFromBlue = -22554, kGreenFromRed = -46802 + 65536;
constexpr int kHalf = 1 << 15;

#ifdef HVD_AVX2
HVD_AVX2 inline void convert_words(__m256i luma, __m256i blue, __m256i red, __m256i* rgb) {
  blue = _mm256_sub_epi16(blue, _mm256_set1_epi16(128));
  red = _mm256_sub_epi16(red, _mm256_set1_epi16(128));
  __m256i green[2] = {_mm256_unpacklo_epi16(blue, red), _mm256_unpackhi_epi16(blue, red)};
  for (__m256i& half : green) {
    half = _mm256_madd_epi16(half, factors(kGreenFromBlue, kGreenFromRed));
    half = _mm256_srai_epi32(_mm256_add_epi32(half, _mm256_set1_epi32(kHalf)), 16);
  }
  rgb[0] = _mm256_add_epi16(_mm256_add_epi16(luma, red),
                            _mm256_mulhrs_epi16(red, _mm256_set1_epi16(kRedFromRed / 2)));
  rgb[1] = _mm256_add_epi16(_mm256_sub_epi16(luma, red), _mm256_packs_epi32(green[0], green[1]));
  rgb[2] = _mm256_add_epi16(_mm256_add_epi16(luma, _mm256_add_epi16(blue, blue)),
                            _mm256_mulhrs_epi16(blue, _mm256_set1_epi16(kBlueFromBlue / 2)));
}

HVD_AVX2 void ycbcr_to_rgb_avx2(const uint8_t* luma, const uint8_t* blue, const uint8_t* red,
                                Planes to, int y) {
  const __m256i zero = _mm256_setzero_si256();
  for (int x = 0; x < to.width; x += 32) {
    const __m256i l = load32(luma + x), b = load32(blue + x), r = load32(red + x);
    __m256i low[3], high[3];
    convert_words(_mm256_unpacklo_epi8(l, zero), _mm256_unpacklo_epi8(b, zero),
                  _mm256_unpacklo_epi8(r, zero), low);
    convert_words(_mm256_unpackhi_epi8(l, zero), _mm256_unpackhi_epi8(b, zero),
                  _mm256_unpackhi_epi8(r, zero), high);
    for (int c = 0; c < 3; ++c) store32(to.row(c, y) + x, _mm256_packus_epi16(low[c], high[c]));
  }
}

// Sixteen samples, three parts `near` to one of `far`.
HVD_AVX2 inline __m256i weighted(const uint8_t* near, const uint8_t* far) {
  const __m256i own = _mm256_cvtepu8_epi16(load16(near));
  return _mm256_add_epi16(_mm256_add_epi16(own, own),
                          _mm256_add_epi16(own, _mm256_cvtepu8_epi16(load16(far))));
}

HVD_AVX2 void double_chroma_avx2(const uint8_t* near, const uint8_t* far, int count, int left_bias,
                                 int right_bias, uint8_t* to) {
  // Neighbours come from shifting registers: loads just after stores of another alignment stall.
  __m256i own = weighted(near, far), before = _mm256_set1_epi16(3 * near[0] + far[0]);
  for (int x = 0; x < count; x += 16) {
    const __m256i after = weighted(near + x + 16, far + x + 16);
    const __m256i left = _mm256_alignr_epi8(own, _mm256_permute2x128_si256(before, own, 0x21), 14);
    const __m256i right = _mm256_alignr_epi8(_mm256_permute2x128_si256(own, after, 0x21), own, 2);
    const __m256i thrice = _mm256_add_epi16(own, _mm256_add_epi16(own, own));
    const __m256i even =
        _mm256_add_epi16(_mm256_add_epi16(thrice, left), _mm256_set1_epi16(left_bias));
    const __m256i odd =
        _mm256_add_epi16(_mm256_add_epi16(thrice, right), _mm256_set1_epi16(right_bias));
    store32(to + 2 * x, _mm256_or_si256(_mm256_srli_epi16(even, 4),
                                        _mm256_slli_epi16(_mm256_srli_epi16(odd, 4), 8)));
    before = own;
    own = after;
  }
  to[2 * count - 1] =
      static_cast<uint8_t>((4 * (3 * near[count - 1] + far[count - 1]) + right_bias) >> 4);
}
#endif

}  // namespace

void double_chroma(const uint8_t* near, const uint8_t* far, int count, uint16_t* sums,
                   uint8_t* to) {
  // libjpeg rounds alternate pixels up and down.
  const uint16_t left_bias = far ? 8 : 4, right_bias = far ? 7 : 8;
  const uint8_t* other = far ? far : near;
#ifdef HVD_AVX2
  if (use_avx2) return double_chroma_avx2(near, other, count, left_bias, right_bias, to);
#endif
  HVD_INDEPENDENT
  for (int x = 0; x < round_up(count, 32); ++x) sums[x + 1] = 3 * near[x] + other[x];
  sums[0] = sums[1];
  sums[count + 1] = sums[count];
  HVD_INDEPENDENT
  for (int x = 0; x < round_up(count, 32); ++x) {
    to[2 * x] = static_cast<uint16_t>(3 * sums[x + 1] + sums[x] + left_bias) >> 4;
    to[2 * x + 1] = static_cast<uint16_t>(3 * sums[x + 1] + sums[x + 2] + right_bias) >> 4;
  }
}

void ycbcr_to_rgb(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, const Planes& to,
                  int y) {
#ifdef HVD_AVX2
  if (use_avx2) return ycbcr_to_rgb_avx2(luma, blue, red, to, y);
#endif
  uint8_t *to_red = to.row(0, y), *to_green = to.row(1, y), *to_blue = to.row(2, y);
  const int width = round_up(to.width, 32);
  HVD_INDEPENDENT
  for (int x = 0; x < width; ++x) {
    const int l = luma[x], b = blue[x] - 128, r = red[x] - 128;
    to_red[x] = to_byte(l + r + ((kRedFromRed * r + kHalf) >> 16));
    to_green[x] = to_byte(l - r + ((kGreenFromBlue * b + kGreenFromRed * r + kHalf) >> 16));
    to_blue[x] = to_byte(l + 2 * b + ((kBlueFromBlue * b + kHalf) >> 16));
  }
}

}  // namespace hvd
