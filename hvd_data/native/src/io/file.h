// Finding, identifying and reading a slot's bytes.
#pragma once

#include <unistd.h>

#include <array>
#include <optional>
#include <string>

#include "codecs/bytes.h"
#include "request.h"

namespace hvd {

// The five words of a `Version` in storage/source.py, and one for how the bytes are decoded.
using FileKey = std::array<uint64_t, 6>;

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  const int number;
};

class SlotBytes {
 public:
  void point_at(const Inputs& inputs, int64_t slot);
  // Nothing if the file is missing, or so new that another change could go unnoticed.
  std::optional<FileKey> key() const;
  // All of them if `wanted` likes the first few; otherwise, or on any failure, none.
  Bytes read(bool (*wanted)(Bytes start), Buffer& into) const;

 private:
  const Inputs* inputs_;
  int64_t slot_;
  std::string path_;
};

// Seconds to open a file and read its byte at `offset`. `size` gets the file's, if it opens.
double time_first_byte(const char* path, int64_t offset, int64_t& size);

// Folds a key into a sample's stamp, which starts at 1 and is 0 once a key was missing.
uint64_t stamped(uint64_t stamp, const std::optional<FileKey>& key);

}  // namespace hvd
