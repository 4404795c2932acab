#include "io/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>

namespace hvd {
namespace {

constexpr uint64_t kLine = 64;
constexpr int kProbes = 64;
constexpr int kLockAttempts = 200;

static_assert(sizeof(CacheEntry) == kLine && sizeof(CacheEntry::key) == sizeof(FileKey));

uint64_t entry_length(Size size) {
  return sizeof(CacheEntry) + round_up<uint64_t>(3 * size.area(), kLine);
}

// A lock belongs to an open file, which threads and forks share: so it opens the memory anew.
class WritersLock {
 public:
  explicit WritersLock(int descriptor)
      : file_(open(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), O_RDONLY | O_CLOEXEC)) {
    for (int attempt = 0; file_.number >= 0 && attempt < kLockAttempts; ++attempt) {
      if ((held = flock(file_.number, LOCK_EX | LOCK_NB) == 0)) break;
      usleep(100);
    }
  }
  ~WritersLock() {
    if (held) flock(file_.number, LOCK_UN);
  }
  bool held = false;

 private:
  Descriptor file_;
};

}  // namespace

Cache::Cache(const Inputs& inputs)
    : memory_(inputs.cache),
      descriptor_(inputs.cache_descriptor),
      slots_(inputs.cache_size / 1024),
      heap_(kLine + round_up(slots_ * sizeof(uint64_t), kLine)),
      end_(inputs.cache_size / 4096 * 4096 - kLine) {}

std::optional<Planes> Cache::find(const FileKey& key) const {
  const uint64_t entry = locate(key).entry;
  if (!entry || !word(entry + offsetof(CacheEntry, ready))) return std::nullopt;
  const auto header = load<CacheEntry>(memory_ + entry);
  const Size size{static_cast<int>(header.height), static_cast<int>(header.width)};
  uint8_t* red = const_cast<uint8_t*>(memory_) + entry + sizeof(CacheEntry);
  return Planes{
      {red, red + size.area(), red + 2 * size.area()}, size.width, size.height, size.width};
}

bool Cache::would_add(const FileKey& key, Size size) const {
  const Place place = locate(key);
  return place.slot && !place.entry && heap_ + word(0) + entry_length(size) <= end_;
}

void Cache::add(const FileKey& key, const Planes& image, Buffer& staging) const {
  const size_t bytes = 3 * image.size().area();
  uint8_t* packed = staging.reserve(bytes);
  const uint64_t entry = reserve(key, image.size()), ready = 1;
  if (!entry) return;
  uint8_t* to = packed;
  for (int channel = 0; channel < 3; ++channel) {
    for (int y = 0; y < image.height; ++y) to = std::copy_n(image.row(channel, y), image.width, to);
  }
  if (write(entry + sizeof(CacheEntry), packed, bytes)) {
    write(entry + offsetof(CacheEntry, ready), &ready, sizeof ready);
  }
}

uint64_t Cache::reserve(const FileKey& key, Size size) const {
  const WritersLock lock(descriptor_);
  if (!lock.held || !would_add(key, size)) return 0;
  const uint64_t entry = heap_ + word(0), used = word(0) + entry_length(size);
  CacheEntry header{{}, static_cast<uint32_t>(size.height), static_cast<uint32_t>(size.width), 0};
  std::copy(key.begin(), key.end(), header.key);
  const bool linked = write(0, &used, sizeof used) && write(entry, &header, sizeof header) &&
                      write(locate(key).slot, &entry, sizeof entry);
  return linked ? entry : 0;
}

Cache::Place Cache::locate(const FileKey& key) const {
  const uint64_t start = ((key[1] + key[2] + key[4]) * 0x9E3779B97F4A7C15) >> 16;
  for (int probe = 0; probe < kProbes; ++probe) {
    const uint64_t slot = kLine + (start + probe) % slots_ * sizeof(uint64_t), entry = word(slot);
    if (!entry || load<FileKey>(memory_ + entry) == key) return {slot, entry};
  }
  return {0, 0};
}

uint64_t Cache::word(uint64_t offset) const {
  return __atomic_load_n(reinterpret_cast<const uint64_t*>(memory_ + offset), __ATOMIC_ACQUIRE);
}

bool Cache::write(uint64_t offset, const void* data, size_t count) const {
  std::atomic_thread_fence(std::memory_order_release);
  return pwrite(descriptor_, data, count, offset) == static_cast<ssize_t>(count);
}

}  // namespace hvd
