#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <ctime>

namespace hvd {
namespace {

constexpr off_t kLargestFile = off_t{1} << 30;

uint64_t nanoseconds(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

bool read_exactly(int descriptor, uint8_t* to, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor, to + done, count - done, done);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

}  // namespace

void find_path(const FileList& files, int64_t slot, std::string& path) {
  const int64_t* bounds = files.offsets + files.indices[slot];
  const std::string_view name(files.names + bounds[0], bounds[1] - bounds[0]);
  path = name.substr(0, 1) == "/" ? "" : files.root;
  path += name;
  // The system would stop at the zero, and open some other file.
  if (name.find('\0') != name.npos) path.clear();
}

std::optional<FileKey> key_of(const std::string& path, bool exif) {
  struct stat status;
  timespec now;
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  clock_gettime(CLOCK_REALTIME, &now);
  const uint64_t changed = nanoseconds(status.st_ctim);
  const int64_t tick = status.st_ctim.tv_nsec ? 20'000'000 : 2'000'000'000;
  const auto age = static_cast<int64_t>(nanoseconds(now) - changed);
  if (-tick < age && age < tick) return std::nullopt;
  return FileKey{status.st_dev,
                 status.st_ino,
                 static_cast<uint64_t>(status.st_size),
                 nanoseconds(status.st_mtim),
                 changed,
                 exif};
}

uint64_t stamped(uint64_t stamp, const std::optional<FileKey>& key) {
  if (!stamp || !key) return 0;
  for (const uint64_t part : *key) {
    stamp = (stamp ^ part) * 0x9E3779B97F4A7C15;
    stamp ^= stamp >> 29;
  }
  return stamp | 1;
}

Bytes read_file(const std::string& path, bool (*wanted)(Bytes start), Buffer& into) {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (file.number < 0 || fstat(file.number, &status) != 0) return {};
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestFile) return {};
  uint8_t start[8];
  if (!read_exactly(file.number, start, sizeof start) || !wanted({start, sizeof start})) return {};
  const size_t size = status.st_size;
  uint8_t* content = into.reserve(size);
  return read_exactly(file.number, content, size) ? Bytes{content, size} : Bytes{};
}

}  // namespace hvd
