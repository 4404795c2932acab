// Finding, identifying and reading a sample's file.
#pragma once

#include <unistd.h>

#include <array>
#include <optional>
#include <string>

#include "codecs/bytes.h"
#include "interface.h"

namespace hvd {

// Device, inode, size, mtime, ctime, exif: as `file_key` in images/cache.py.
using FileKey = std::array<uint64_t, 6>;

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  const int number;
};

void find_path(const FileList& files, int64_t slot, std::string& path);

// Nothing if the file is missing, or so new that another change could go unnoticed.
std::optional<FileKey> key_of(const std::string& path, bool exif);

// Folds a key into a sample's stamp, which starts at 1 and is 0 once a key was missing.
uint64_t stamped(uint64_t stamp, const std::optional<FileKey>& key);

// The whole of a regular file if `wanted` likes its first bytes; otherwise, no bytes.
Bytes read_file(const std::string& path, bool (*wanted)(Bytes start), Buffer& into);

}  // namespace hvd
