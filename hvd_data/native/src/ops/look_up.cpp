#include "ops/look_up.h"

#include "cpu.h"

namespace hvd {
namespace {

template <class T>
void look_up_row(const uint8_t* row, int count, const T* table, T* to) {
#pragma GCC unroll 8
  for (int x = 0; x < count; ++x) to[x] = table[row[x]];
}

#ifdef HVD_AVX2
// A batch is larger than the caches, so stores that bypass them save reading it first.
HVD_AVX2 void stream_row(const uint8_t* row, int count, const uint32_t* table, uint32_t* to) {
  int x = 0;
  const auto one = [&] { _mm_stream_si32(reinterpret_cast<int*>(to + x), table[row[x]]); };
  for (; x < count && reinterpret_cast<uintptr_t>(to + x) % 32; ++x) one();
  for (; x + 8 <= count; x += 8) {
    const auto at = [=](int n) { return table[row[x + n]]; };
    const __m256i eight = _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + x), eight);
  }
  for (; x < count; ++x) one();
}
#endif

template <class T, class WriteRow>
void write_rows(const Planes& image, const void* table, uint8_t* to, WriteRow write_row) {
  T* next = reinterpret_cast<T*>(to);
  for (int c = 0; c < 3; ++c) {
    const T* own = table ? static_cast<const T*>(table) + 256 * c : nullptr;
    for (int y = 0; y < image.height; ++y, next += image.width)
      write_row(image.row(c, y), image.width, own, next);
  }
}

}  // namespace

void look_up(const Planes& image, const void* table, int element_bytes, uint8_t* to) {
  const auto copy_row = [](auto* row, int count, auto*, auto* to) { std::memcpy(to, row, count); };
  if (!table) return write_rows<uint8_t>(image, table, to, copy_row);
  if (element_bytes == 2) return write_rows<uint16_t>(image, table, to, look_up_row<uint16_t>);
  if (element_bytes == 8) return write_rows<uint64_t>(image, table, to, look_up_row<uint64_t>);
#ifdef HVD_AVX2
  if (use_avx2) {
    write_rows<uint32_t>(image, table, to, stream_row);
    return _mm_sfence();
  }
#endif
  write_rows<uint32_t>(image, table, to, look_up_row<uint32_t>);
}

}  // namespace hvd
