#include "ops/look_up.h"

#include <array>

#include "cpu.h"
#include "ops/random.h"

namespace hvd {
namespace {

using Rows = std::array<const uint8_t*, 3>;
template <class T>
using Tables = std::array<const T*, 3>;

// Calls `work` with a value of an unsigned type of that many bytes.
template <class Work>
void with_element(int bytes, Work work) {
  if (bytes == 1) work(uint8_t{});
  if (bytes == 2) work(uint16_t{});
  if (bytes == 4) work(uint32_t{});
  if (bytes == 8) work(uint64_t{});
}

template <class T>
const T* table_of(const Ending& ending, int channel) {
  return reinterpret_cast<const T*>(ending.table) + ending.entries * channel;
}

#ifdef HVD_AVX2
HVD_AVX2 void stream(const uint8_t* row, int count, const uint32_t* table, uint32_t* to) {
  int x = 0;
  const auto one = [&] { _mm_stream_si32(reinterpret_cast<int*>(to + x), table[row[x]]); };
  for (; x < count && reinterpret_cast<uintptr_t>(to + x) % 32; ++x) one();
  for (; x + 8 <= count; x += 8) {
    const auto at = [&](int n) { return table[row[x + n]]; };
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + x),
                        _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)));
  }
  for (; x < count; ++x) one();
}

HVD_AVX2 void stream_pixels(Rows rows, int count, Tables<uint32_t> tables, uint32_t* to) {
  int x = 0;
  const auto at = [&](int n) { return tables[n % 3][rows[n % 3][x + n / 3]]; };
  const auto one = [&] {
    for (int c = 0; c < 3; ++c) _mm_stream_si32(reinterpret_cast<int*>(to + 3 * x + c), at(c));
  };
  for (; x < count && reinterpret_cast<uintptr_t>(to + 3 * x) % 32; ++x) one();
  for (; x + 8 <= count; x += 8) {
#pragma GCC unroll 3
    for (int n = 0; n < 24; n += 8)
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to + 3 * x + n),
                          _mm256_setr_epi32(at(n), at(n + 1), at(n + 2), at(n + 3), at(n + 4),
                                            at(n + 5), at(n + 6), at(n + 7)));
  }
  for (; x < count; ++x) one();
}
#endif

template <class T>
void write_row(const uint8_t* row, int count, const T* table, T* to,
               [[maybe_unused]] Stores stores) {
  if constexpr (sizeof(T) == 1) {  // bytes stay bytes only if nothing changes them
    std::memcpy(to, row, count);
    return;
  }
#ifdef HVD_AVX2
  if constexpr (sizeof(T) == 4) {
    if (use_avx2 && stores == Stores::kBypassing) return stream(row, count, table, to);
  }
#endif
  HVD_INDEPENDENT
#pragma GCC unroll 8
  for (int x = 0; x < count; ++x) to[x] = table[row[x]];
}

template <class T>
void write_pixels(Rows rows, int count, Tables<T> tables, T* to, [[maybe_unused]] Stores stores) {
#ifdef HVD_AVX2
  if constexpr (sizeof(T) == 4) {
    if (use_avx2 && stores == Stores::kBypassing) return stream_pixels(rows, count, tables, to);
  }
#endif
  vectorised([=] {
    const auto at = [&](int c, int x) {
      return sizeof(T) == 1 ? rows[c][x] : tables[c][rows[c][x]];
    };
    HVD_INDEPENDENT
    for (int x = 0; x < count; ++x)
      to[3 * x] = at(0, x), to[3 * x + 1] = at(1, x), to[3 * x + 2] = at(2, x);
  });
}

template <class T>
void write_rows(const Planes& image, const Ending& ending, T* to, Stores stores) {
  const auto table = [&](int channel) { return table_of<T>(ending, channel); };
  if (ending.channels_last && ending.channels == 3) {
    for (int y = 0; y < image.height; ++y, to += 3 * image.width)
      write_pixels({image.row(0, y), image.row(1, y), image.row(2, y)}, image.width,
                   {table(0), table(1), table(2)}, to, stores);
    return;
  }
  for (int c = 0; c < ending.channels; ++c) {
    for (int y = 0; y < image.height; ++y, to += image.width)
      write_row(image.row(c, y), image.width, table(c), to, stores);
  }
}

// `value(channel)` is asked for in the order of a (channels, height, width) tensor.
template <class T, class Value>
void fill_place(Rect place, Size size, const Ending& ending, T* to, Value value) {
  const size_t step = ending.channels_last ? ending.channels : 1;
  for (int c = 0; c < ending.channels; ++c) {
    T* plane = to + c * (ending.channels_last ? 1 : size.area());
    for (int y = place.top; y < place.bottom(); ++y) {
      T* row = plane + (static_cast<size_t>(y) * size.width + place.left) * step;
      for (int x = 0; x < place.width; ++x) row[x * step] = value(c);
    }
  }
}

}  // namespace

void look_up(const Planes& image, const Ending& ending, uint8_t* to, Stores stores) {
  with_element(ending.element_bytes, [&](auto element) {
    write_rows(image, ending, reinterpret_cast<decltype(element)*>(to), stores);
  });
#ifdef HVD_AVX2
  _mm_sfence();
#endif
}

void paint(const Patch& patch, Size size, const Ending& ending, uint8_t* to, Buffer& spare) {
  if (!patch.noise) {
    return with_element(ending.element_bytes, [&](auto element) {
      using T = decltype(element);
      T colour[3];
      for (int c = 0; c < ending.channels; ++c) colour[c] = table_of<T>(ending, c)[patch.entry];
      fill_place(patch.place, size, ending, reinterpret_cast<T*>(to),
                 [&colour](int c) { return colour[c]; });
    });
  }
  const size_t count = ending.channels * patch.place.size().area();
  float* noise = spare.reserve<float>(count);
  Twister twister = patch.twister;
  TorchRandom(twister).fill_normal(noise, count);
  float zero[3], unit[3];
  for (int c = 0; c < ending.channels; ++c) {
    const float* ends = table_of<float>(ending, c) + patch.entry;
    zero[c] = ends[0], unit[c] = ends[1] - ends[0];
  }
  fill_place(patch.place, size, ending, reinterpret_cast<float*>(to),
             [&](int c) { return zero[c] + unit[c] * *noise++; });
}

void write_mask(const Planes& image, const Ending& ending, uint8_t* to) {
  // An 8-bit mask is one plane, until padding makes three of it that are alike.
  const int high_weight = ending.channels == 2 ? 256 : 0;
  with_element(ending.element_bytes, [&](auto element) {
    vectorised([image, high_weight, next = reinterpret_cast<decltype(element)*>(to)]() mutable {
      for (int y = 0; y < image.height; ++y, next += image.width) {
        const uint8_t *low = image.row(0, y), *high = image.row(1, y);
        HVD_INDEPENDENT
        for (int x = 0; x < image.width; ++x) next[x] = low[x] + high_weight * high[x];
      }
    });
  });
}

}  // namespace hvd
