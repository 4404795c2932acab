#include "codecs/jpeg_seek.h"

namespace hvd {
namespace {

constexpr int kDcBits = 12, kDcMask = (1 << kDcBits) - 1, kDcHalf = 1 << (kDcBits - 1);
#ifdef HVD_FUZZING  // its files are small
constexpr size_t kFileBytesAPoint = 50, kSmallestFile = 0;
#else
constexpr size_t kFileBytesAPoint = 100 * sizeof(SeekPoint), kSmallestFile = 8 << 10;
#endif
constexpr int kMostInARow = 32;
constexpr int kProbes = 32;
constexpr size_t kBytesASlot = 256;

// Odd numbers with no pattern: the fractions of the square roots of the first primes.
constexpr uint64_t kSalts[] = {0x6A09E667F3BCC909, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B,
                               0xA54FF53A5F1D36F1, 0x510E527FADE682D1, 0x9B05688C2B3E6C1F,
                               0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179};

uint64_t folded_product(uint64_t a, uint64_t b) {
  const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

}  // namespace

std::optional<SeekPoint> SeekPoint::of(size_t bit, const std::array<uint16_t, 3>& dc) {
  SeekPoint point;
  point.packed_ = bit;
  for (const uint16_t value : dc)
    point.packed_ = point.packed_ << kDcBits | ((value + kDcHalf) & kDcMask);
  if (point.bit() != bit || point.dc() != dc) return std::nullopt;
  return point;
}

std::array<uint16_t, 3> SeekPoint::dc() const {
  const auto at = [this](int n) {
    return static_cast<uint16_t>((packed_ >> (2 - n) * kDcBits & kDcMask) - kDcHalf);
  };
  return {at(0), at(1), at(2)};
}

SeekLayout::SeekLayout(size_t file_size, Size units) : units_(units) {
  if (file_size < kSmallestFile) return;
  const size_t paid_for = (file_size / kFileBytesAPoint + units.height / 2) / units.height;
  per_row_ = static_cast<int>(std::min<size_t>(paid_for, std::min(kMostInARow, units.width)));
}

// Closer together on the left, where most crops begin, and none in the last three tenths.
int SeekLayout::column_of(int place) const {
  return units_.width * place * (place + per_row_) * 7 / (20 * per_row_ * per_row_);
}

int SeekLayout::unit_of(int point) const {
  return point / per_row_ * units_.width + column_of(point % per_row_);
}

int SeekLayout::point_at_or_before(int unit) const {
  int place = 0;
  while (place + 1 < per_row_ && column_of(place + 1) <= unit % units_.width) ++place;
  return unit / units_.width * per_row_ + place;
}

ContentHash hash_of(Bytes file) {
  uint64_t lanes[4] = {kSalts[4], kSalts[5], kSalts[6], kSalts[7] + file.size};
  const auto absorb = [&lanes](const uint8_t* line) {
    for (int n = 0; n < 4; ++n) {
      const auto first = load<uint64_t>(line + 16 * n), second = load<uint64_t>(line + 16 * n + 8);
      lanes[n] += folded_product(first ^ kSalts[n], second ^ lanes[n]);
    }
  };
  size_t done = 0;
  for (; done + 64 <= file.size; done += 64) absorb(file.data + done);
  uint8_t last[64] = {};
  std::copy(file.data + done, file.data + file.size, last);
  absorb(last);
  return {folded_product(lanes[0], lanes[1]) + folded_product(lanes[2], lanes[3]),
          folded_product(lanes[0] ^ kSalts[0], lanes[2]) +
              folded_product(lanes[1] ^ kSalts[1], lanes[3])};
}

SeekStore::SeekStore(uint8_t* memory, size_t size)
    : words_(reinterpret_cast<uint64_t*>(memory)), slots_(size / kBytesASlot), size_(size) {}

uint64_t* SeekStore::slot(const ContentHash& hash, int probe) const {
  return words_ + 1 + (hash[0] % slots_ + probe) % slots_;
}

bool SeekStore::has_room_for(int count) const {
  const size_t length = sizeof(Entry) + count * sizeof(SeekPoint);
  return slots_ && 8 * (1 + slots_) + __atomic_load_n(words_, __ATOMIC_RELAXED) + length <= size_;
}

const SeekPoint* SeekStore::find(const ContentHash& hash, int count) const {
  for (int probe = 0; slots_ && probe < kProbes; ++probe) {
    const uint64_t offset = __atomic_load_n(slot(hash, probe), __ATOMIC_ACQUIRE);
    if (!offset) break;
    const auto* entry = reinterpret_cast<const Entry*>(words_ + offset / 8);
    if (entry->hash == hash && (count == kAnyCount || entry->count == static_cast<uint64_t>(count)))
      return reinterpret_cast<const SeekPoint*>(entry + 1);
  }
  return nullptr;
}

void SeekStore::add(const ContentHash& hash, const SeekPoint* points, int count) const {
  if (!has_room_for(count) || find(hash, count)) return;
  const size_t length = sizeof(Entry) + count * sizeof(SeekPoint);
  const uint64_t offset = 8 * (1 + slots_) + __atomic_fetch_add(words_, length, __ATOMIC_RELAXED);
  if (offset + length > size_) return;
  auto* entry = new (words_ + offset / 8) Entry{hash, static_cast<uint64_t>(count)};
  std::copy_n(points, count, reinterpret_cast<SeekPoint*>(entry + 1));
  for (int probe = 0; probe < kProbes; ++probe) {
    uint64_t empty = 0;
    if (__atomic_compare_exchange_n(slot(hash, probe), &empty, offset, false, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED))
      return;
  }
}

}  // namespace hvd
