// The host's cache of decoded pixels. vision/decoding/cache_table.py describes the layout.
#pragma once

#include "io/file.h"

namespace hvd {

class Cache {
 public:
  explicit Cache(const Inputs& inputs);

  // The planes are read-only.
  std::optional<Planes> find(const FileKey& key) const;
  bool would_add(const FileKey& key, Size size) const;
  // Failing to is not an error.
  void add(const FileKey& key, const Planes& image, Buffer& staging) const;

 private:
  struct Place {
    uint64_t slot, entry;  // offsets: 0 for no room, and for no entry
  };
  Place locate(const FileKey& key) const;
  uint64_t reserve(const FileKey& key, Size size) const;
  uint64_t word(uint64_t offset) const;
  bool write(uint64_t offset, const void* data, size_t count) const;

  const uint8_t* memory_;
  int descriptor_;
  uint64_t slots_, heap_, end_;
};

}  // namespace hvd
