#include "ops/look_up.h"

#include "cpu.h"
#include "ops/random.h"

namespace hvd {
namespace {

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
// A batch is larger than the caches, so stores that bypass them save reading it first.
// `tables[n]` is for every element whose number leaves n when divided by 3.
HVD_AVX2 void stream(const uint8_t* row, int count, const uint32_t* const* tables, uint32_t* to) {
  int x = 0;
  const auto one = [&] { _mm_stream_si32(reinterpret_cast<int*>(to + x), tables[x % 3][row[x]]); };
  for (; x < count && reinterpret_cast<uintptr_t>(to + x) % 32; ++x) one();
  const uint32_t *a = tables[x % 3], *b = tables[(x + 1) % 3], *c = tables[(x + 2) % 3];
  for (; x + 8 <= count; x += 8) {
    const uint8_t* at = row + x;
    const __m256i eight = _mm256_setr_epi32(a[at[0]], b[at[1]], c[at[2]], a[at[3]], b[at[4]],
                                            c[at[5]], a[at[6]], b[at[7]]);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + x), eight);
    std::swap(a, c);
    std::swap(b, c);
  }
  for (; x < count; ++x) one();
}
#endif

template <class T>
void write_row(const uint8_t* row, int count, const T* const* tables, T* to) {
  if constexpr (sizeof(T) == 1) {  // bytes stay bytes only if nothing changes them
    std::memcpy(to, row, count);
    return;
  }
#ifdef HVD_AVX2
  if constexpr (sizeof(T) == 4) {
    if (use_avx2) return stream(row, count, tables, to);
  }
#endif
  const T *a = tables[0], *b = tables[1], *c = tables[2];
  int x = 0;
  for (; x + 3 <= count; x += 3)
    to[x] = a[row[x]], to[x + 1] = b[row[x + 1]], to[x + 2] = c[row[x + 2]];
  for (; x < count; ++x) to[x] = tables[x % 3][row[x]];
}

void interleave(const Planes& image, int y, uint8_t* to) {
  vectorised([to, width = image.width, red = image.row(0, y), green = image.row(1, y),
              blue = image.row(2, y)] {
    HVD_INDEPENDENT
    for (int x = 0; x < width; ++x)
      to[3 * x] = red[x], to[3 * x + 1] = green[x], to[3 * x + 2] = blue[x];
  });
}

template <class T>
void write_rows(const Planes& image, const Ending& ending, T* to, Buffer& spare) {
  const auto table = [&](int channel) { return table_of<T>(ending, channel); };
  if (ending.channels_last && ending.channels == 3) {
    const T* tables[] = {table(0), table(1), table(2)};
    uint8_t* row = spare.reserve(3 * image.width);
    for (int y = 0; y < image.height; ++y, to += 3 * image.width) {
      interleave(image, y, row);
      write_row(row, 3 * image.width, tables, to);
    }
    return;
  }
  for (int c = 0; c < ending.channels; ++c) {
    const T* tables[] = {table(c), table(c), table(c)};
    for (int y = 0; y < image.height; ++y, to += image.width)
      write_row(image.row(c, y), image.width, tables, to);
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

void look_up(const Planes& image, const Ending& ending, uint8_t* to, Buffer& spare) {
  with_element(ending.element_bytes, [&](auto element) {
    write_rows(image, ending, reinterpret_cast<decltype(element)*>(to), spare);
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
