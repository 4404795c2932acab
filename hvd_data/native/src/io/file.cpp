#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <ctime>

namespace hvd {
namespace {

constexpr int64_t kLargestFile = int64_t{1} << 30;
constexpr int64_t kSignatureBytes = 8;
constexpr uint64_t kStretch = uint64_t{1} << 63;

uint64_t nanoseconds(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

// A signal ends it too, so that Python gets to see a Ctrl-C.
bool read_exactly(int descriptor, uint8_t* to, int64_t start, int64_t count) {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor, to + done, count - done, start + done);
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

}  // namespace

void SlotBytes::point_at(const Inputs& inputs, int64_t slot) {
  inputs_ = &inputs;
  slot_ = slot;
  if (!inputs.files) return;
  const int64_t* bounds = inputs.name_bounds + inputs.files[slot];
  const std::string_view name(inputs.names + bounds[0], bounds[1] - bounds[0]);
  path_ = name.substr(0, 1) == "/" ? "" : inputs.root;
  path_ += name;
  // The system would stop at the zero, and open some other file.
  if (name.find('\0') != name.npos) path_.clear();
}

std::optional<FileKey> SlotBytes::key() const {
  const uint64_t decoding = static_cast<uint64_t>(inputs_->turning) | inputs_->is_mask << 2 |
                            static_cast<uint64_t>(inputs_->reduce_to) << 3;
  if (!inputs_->files) {
    if (!inputs_->versions) return std::nullopt;
    const uint64_t* version = inputs_->versions + 5 * slot_;
    return FileKey{version[0], version[1], version[2], version[3], version[4], decoding};
  }
  // An absent member has no place of its own: its start may be another's.
  if (inputs_->starts && inputs_->sizes[slot_] <= 0) return std::nullopt;
  struct stat status;
  timespec now;
  if (stat(path_.c_str(), &status) != 0) return std::nullopt;
  clock_gettime(CLOCK_REALTIME, &now);
  const uint64_t changed = nanoseconds(status.st_ctim);
  const int64_t tick = status.st_ctim.tv_nsec ? 20'000'000 : 2'000'000'000;
  const auto age = static_cast<int64_t>(nanoseconds(now) - changed);
  if (-tick < age && age < tick) return std::nullopt;
  const uint64_t part = inputs_->starts ? kStretch | inputs_->starts[slot_] : status.st_size;
  return FileKey{status.st_dev, status.st_ino, part, nanoseconds(status.st_mtim),
                 changed,       decoding};
}

Bytes SlotBytes::read(bool (*wanted)(Bytes start), Buffer& into) const {
  const int64_t start = inputs_->starts ? inputs_->starts[slot_] : 0;
  int64_t size = inputs_->starts ? inputs_->sizes[slot_] : 0;
  const auto copied = [&](auto copy) -> Bytes {
    uint8_t signature[kSignatureBytes];
    if (size < kSignatureBytes || size > kLargestFile) return {};
    if (!copy(signature, kSignatureBytes) || !wanted({signature, kSignatureBytes})) return {};
    uint8_t* content = into.reserve(size);
    return copy(content, size) ? Bytes{content, static_cast<size_t>(size)} : Bytes{};
  };
  if (!inputs_->files) {  // a copy, since the decoders read a little past the end
    return copied([start](uint8_t* to, int64_t count) {
      return std::memcpy(to, reinterpret_cast<const void*>(start), count) != nullptr;
    });
  }
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (file.number < 0 || fstat(file.number, &status) != 0 || !S_ISREG(status.st_mode)) return {};
  if (!inputs_->starts) size = status.st_size;
  if (start < 0 || size > status.st_size - start) return {};
  return copied(
      [&](uint8_t* to, int64_t count) { return read_exactly(file.number, to, start, count); });
}

double time_first_byte(const char* path, int64_t offset, int64_t& size) {
  const auto started = std::chrono::steady_clock::now();
  {
    const Descriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status;
    uint8_t byte;
    if (file.number >= 0 && pread(file.number, &byte, 1, offset) >= 0 &&
        fstat(file.number, &status) == 0) {
      size = status.st_size;
    }
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

uint64_t stamped(uint64_t stamp, const std::optional<FileKey>& key) {
  if (!stamp || !key) return 0;
  for (const uint64_t part : *key) {
    stamp = (stamp ^ part) * 0x9E3779B97F4A7C15;
    stamp ^= stamp >> 29;
  }
  return stamp | 1;
}

}  // namespace hvd
