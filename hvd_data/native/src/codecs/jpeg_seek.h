// Seek tables: places inside a JPEG's scan at which decoding may start again.
//
// A table is found by a hash of the whole file, and is stored only once all of that file has been
// decoded. So a damaged or changed file has none, and is gone through as on a first read.
#pragma once

#include <array>
#include <optional>

#include "codecs/bytes.h"

namespace hvd {

// The decoder's state before a coded unit: 28 bits of position, and 12 of each DC prediction.
class SeekPoint {
 public:
  // Nothing if it does not fit.
  static std::optional<SeekPoint> of(size_t bit, const std::array<uint16_t, 3>& dc);
  size_t bit() const { return packed_ >> 36; }
  std::array<uint16_t, 3> dc() const;

 private:
  uint64_t packed_;
};

// Which units have a point: the same few in each row, as many as 1% of the file's size pays for.
class SeekLayout {
 public:
  SeekLayout() = default;
  SeekLayout(size_t file_size, Size units);

  int count() const { return per_row_ * units_.height; }  // 0 for a file that gets no table
  int unit_of(int point) const;
  int point_at_or_before(int unit) const;

 private:
  int column_of(int place) const;

  Size units_{};
  int per_row_ = 0;
};

using ContentHash = std::array<uint64_t, 2>;
ContentHash hash_of(Bytes file);

// The tables of all the processes on a host, in memory that starts as zeros. It takes no lock: a
// table is linked in only when it is whole. Once it is full, further files get none.
class SeekStore {
 public:
  SeekStore() = default;
  SeekStore(uint8_t* memory, size_t size);

  bool has_room_for(int count) const;
  const SeekPoint* find(const ContentHash& hash, int count) const;
  // Whether the file has been decoded whole. A table of no points says only that.
  bool knows(const ContentHash& hash) const { return find(hash, kAnyCount); }
  void add(const ContentHash& hash, const SeekPoint* points, int count) const;

 private:
  static constexpr int kAnyCount = -1;
  struct Entry {
    ContentHash hash;
    uint64_t count;
  };
  uint64_t* slot(const ContentHash& hash, int probe) const;

  // How much of the heap is taken, then a hash table of offsets, then the heap.
  uint64_t* words_ = nullptr;
  size_t slots_ = 0, size_ = 0;
};

// Set once, before any work.
inline SeekStore seek_store;

}  // namespace hvd
