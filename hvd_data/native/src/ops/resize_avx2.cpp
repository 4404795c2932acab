#include "codecs/bytes.h"
#include "cpu.h"
#include "ops/resize.h"

#ifdef HVD_AVX2
namespace hvd {
namespace {

constexpr int kRows = 4;  // resized together, so that they share each load of weights

// Eight neighbouring outputs. One shuffle gathers two taps of each from 16 bytes a lane.
struct alignas(32) Group {
  int8_t shuffle[32];
  int low_start, high_start;
};

// The most bytes that the first two taps of `outputs` neighbours span.
int widest_span(const Weights& weights, int outputs) {
  const int count = static_cast<int>(weights.starts.size());
  int widest = 0;
  for (int x = 0; x < count; x += outputs) {
    widest = std::max(widest, weights.starts[std::min(x + outputs, count) - 1] - weights.starts[x]);
  }
  return widest + 2;
}

// Each Group is followed by a vector of weights for each pair of taps.
const uint8_t* arrange_groups(const Weights& weights, bool one_load, Buffer& into) {
  const int count = static_cast<int>(weights.starts.size()), pairs = weights.taps / 2;
  uint8_t *start = into.reserve(divide_up(count, 8) * (sizeof(Group) + 32 * pairs)), *to = start;
  for (int first = 0; first < count; first += 8, to += sizeof(Group) + 32 * pairs) {
    Group& group = *new (to) Group;
    group.low_start = weights.starts[first];
    group.high_start = weights.starts[one_load ? first : std::min(first + 4, count - 1)];
    for (int n = 0; n < 8; ++n) {
      const size_t x = std::min(first + n, count - 1);
      const uint32_t offset = weights.starts[x] - (n < 4 ? group.low_start : group.high_start);
      const uint32_t two_words = 0x80018000 + offset * 0x00010001;
      std::memcpy(group.shuffle + 4 * n, &two_words, 4);
      for (int pair = 0; pair < pairs; ++pair) {
        std::memcpy(to + sizeof(Group) + 32 * pair + 4 * n,
                    &weights.values[x * weights.taps + 2 * pair], 4);
      }
    }
  }
  return start;
}

// kPairs is 0 where only `pairs` knows.
template <bool kOneLoad, int kPairs>
HVD_AVX2 void across_grouped(const uint8_t* const* from, uint8_t* const* to, int width,
                             const uint8_t* groups, int pairs, int shift) {
  if (kPairs) pairs = kPairs;
  const uint8_t* const rows[kRows] = {from[0], from[1], from[2], from[3]};
  uint8_t* const results[kRows] = {to[0], to[1], to[2], to[3]};
  const __m256i half = _mm256_set1_epi32(1 << (shift - 1)), shifts = _mm256_set1_epi32(shift);
  for (int x = 0; x < width; x += 8, groups += sizeof(Group) + 32 * pairs) {
    const Group& group = *reinterpret_cast<const Group*>(groups);
    const __m256i shuffle = load32(group.shuffle);
    const ptrdiff_t low = group.low_start, high = group.high_start;
    __m256i sums[kRows] = {half, half, half, half};
    for (int pair = 0; pair < pairs; ++pair) {
      const __m256i weights = load32(groups + sizeof(Group) + 32 * pair);
      for (int r = 0; r < kRows; ++r) {
        const uint8_t* row = rows[r] + 2 * pair;
        const __m256i bytes = kOneLoad ? _mm256_broadcastsi128_si256(load16(row + low))
                                       : load_lanes(row + low, row + high);
        sums[r] = _mm256_add_epi32(sums[r],
                                   _mm256_madd_epi16(_mm256_shuffle_epi8(bytes, shuffle), weights));
      }
    }
    for (__m256i& sum : sums) sum = _mm256_srav_epi32(sum, shifts);
    const __m256i mixed = _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                              _mm256_packs_epi32(sums[2], sums[3]));
    const __m256i by_row =
        _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    for (int r = 0; r < kRows; ++r) {
      const long long eight = by_row[r];
      std::memcpy(results[r] + x, &eight, 8);
    }
  }
}

// For strong shrinking: each output is a dot product, 16 taps at a time.
HVD_AVX2 void across_singly(const uint8_t* const* from, uint8_t* const* to, int width,
                            const Weights& weights) {
  const __m256i lanes = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  for (int x = 0; x < width; ++x) {
    const int start = weights.starts[x], count = weights.counts[x];
    const int16_t* values = &weights.values[static_cast<size_t>(x) * weights.taps];
    __m256i sums[kRows] = {};
    for (int tap = 0; tap < count; tap += 16) {
      const __m256i ours = _mm256_cmpgt_epi16(_mm256_set1_epi16(std::min(count - tap, 16)), lanes);
      const __m256i some = _mm256_and_si256(load32(values + tap), ours);
      for (int r = 0; r < kRows; ++r) {
        const __m256i words = _mm256_cvtepu8_epi16(load16(from[r] + start + tap));
        sums[r] = _mm256_add_epi32(sums[r], _mm256_madd_epi16(words, some));
      }
    }
    const __m256i halves =
        _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
    __m128i totals =
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    totals = _mm_srai_epi32(_mm_add_epi32(totals, _mm_set1_epi32(1 << (weights.shift - 1))),
                            weights.shift);
    totals = _mm_packs_epi32(totals, totals);
    const uint32_t four = _mm_cvtsi128_si32(_mm_packus_epi16(totals, totals));
    for (int r = 0; r < kRows; ++r) to[r][x] = static_cast<uint8_t>(four >> 8 * r);
  }
}

// kPairs is 0 where only `count` knows.
template <int kPairs>
HVD_AVX2 inline void down_row(const uint8_t* top, ptrdiff_t stride, const int16_t* values,
                              int count, int shift, uint8_t* to, int width) {
  const __m256i half = _mm256_set1_epi32(1 << (shift - 1)), shifts = _mm256_set1_epi32(shift);
  const __m256i zero = _mm256_setzero_si256();
  const int pairs = kPairs ? kPairs : divide_up(count, 2);
  for (int x = 0; x < width; x += 32) {
    __m256i sums[4] = {half, half, half, half};
    for (int tap = 0; tap < 2 * pairs; tap += 2) {
      const __m256i weights = _mm256_set1_epi32(load<int>(values + tap));
      const __m256i upper = load32(top + tap * stride + x);
      const __m256i lower = load32(top + std::min(tap + 1, count - 1) * stride + x);
      const __m256i mixed[2] = {_mm256_unpacklo_epi8(upper, lower),
                                _mm256_unpackhi_epi8(upper, lower)};
      for (int n = 0; n < 4; ++n) {
        const __m256i words = n % 2 ? _mm256_unpackhi_epi8(mixed[n / 2], zero)
                                    : _mm256_unpacklo_epi8(mixed[n / 2], zero);
        sums[n] = _mm256_add_epi32(sums[n], _mm256_madd_epi16(words, weights));
      }
    }
    for (__m256i& sum : sums) sum = _mm256_srav_epi32(sum, shifts);
    store32(to + x, _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                        _mm256_packs_epi32(sums[2], sums[3])));
  }
}

HVD_AVX2 void down(Planes from, const Weights& weights, Planes to) {
  for (int y = 0; y < to.height; ++y) {
    const int16_t* values = &weights.values[static_cast<size_t>(y) * weights.taps];
    const int count = weights.counts[y];
    const auto kernel = count <= 2 ? down_row<1> : count <= 4 ? down_row<2> : down_row<0>;
    for (int c = 0; c < to.distinct_planes(); ++c) {
      kernel(from.row(c, weights.starts[y]), from.stride, values, count, weights.shift,
             to.row(c, y), to.width);
    }
  }
}

}  // namespace

void resize_across_avx2(const Planes& from, const Weights& weights, const Planes& to,
                        Buffer& spare) {
  const int pairs = weights.taps / 2;
  // A group reads all the taps of its last output, even those past the row.
  const bool grouped =
      widest_span(weights, 4) <= 16 && weights.taps + 16 <= static_cast<int>(kSlack);
  const bool one_load = widest_span(weights, 8) <= 16;
  const uint8_t* groups = grouped ? arrange_groups(weights, one_load, spare) : nullptr;
  const auto kernel = !one_load    ? across_grouped<false, 0>
                      : pairs == 1 ? across_grouped<true, 1>
                      : pairs == 2 ? across_grouped<true, 2>
                                   : across_grouped<true, 0>;
  for (int c = 0; c < to.distinct_planes(); ++c) {
    for (int top = 0; top < to.height; top += kRows) {
      const uint8_t* rows[kRows];
      uint8_t* results[kRows];
      for (int r = 0; r < kRows; ++r) {
        rows[r] = from.row(c, std::min(top + r, to.height - 1));
        results[r] = to.row(c, std::min(top + r, to.height - 1));
      }
      if (grouped) {
        kernel(rows, results, to.width, groups, pairs, weights.shift);
      } else {
        across_singly(rows, results, to.width, weights);
      }
    }
  }
}

void resize_down_avx2(const Planes& from, const Weights& weights, const Planes& to) {
  down(from, weights, to);
}

}  // namespace hvd
#endif
