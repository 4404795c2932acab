// Reading a file's bytes without running past them.
#pragma once

#include <string_view>

#include "image.h"

namespace hvd {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline bool checksums_match([[maybe_unused]] uint32_t found, [[maybe_unused]] uint32_t stored) {
#ifdef HVD_FUZZING
  return true;  // or no changed file would get any further
#else
  return found == stored;
#endif
}

struct Bytes {
  const uint8_t* data = nullptr;
  size_t size = 0;

  Bytes take(size_t count) {
    require(count <= size);
    const Bytes taken{data, count};
    data += count;
    size -= count;
    return taken;
  }
  Bytes after(size_t count) const {
    Bytes rest = *this;
    rest.take(count);
    return rest;
  }
  int take8() { return *take(1).data; }
  int take16(bool big_endian = true) {
    const auto value = load<uint16_t>(take(2).data);
    return big_endian ? __builtin_bswap16(value) : value;
  }
  uint32_t take32(bool big_endian = true) {
    const auto value = load<uint32_t>(take(4).data);
    return big_endian ? __builtin_bswap32(value) : value;
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }
  template <size_t N>
  bool starts_with(const char (&prefix)[N]) const {
    return size >= N - 1 && std::memcmp(data, prefix, N - 1) == 0;
  }
};

}  // namespace hvd
