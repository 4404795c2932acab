#include "codecs/inflate.h"

#include <array>

#include "cpu.h"

namespace hvd {
namespace {

constexpr int kLongestCode = 15, kIndexBits = 11;
constexpr size_t kOvershoot = 258 + 32;  // the longest match, copied in whole vectors

class Bits {
 public:
  explicit Bits(Bytes stream) : next_(stream.data), end_(stream.data + stream.size) {}

  // Makes at least 56 bits valid.
  void refill() {
    require(next_ <= end_ + 8);
    bits_ |= load<uint64_t>(next_) << count_;
    next_ += 7 - (count_ >> 3);
    count_ |= 56;
  }
  uint64_t peek() const { return bits_; }
  void drop(unsigned count) {
    bits_ >>= count;
    count_ -= count;
  }
  unsigned take(unsigned count) {
    const auto value = static_cast<unsigned>(bits_ & ((uint64_t{1} << count) - 1));
    drop(count);
    return value;
  }
  // From the next whole byte.
  Bytes rest() const {
    const uint8_t* position = next_ - (count_ >> 3);
    require(position <= end_);
    return {position, static_cast<size_t>(end_ - position)};
  }

 private:
  const uint8_t *next_, *end_;
  uint64_t bits_ = 0, count_ = 0;
};

// A symbol stands for `base` plus some extra bits, unless `extra` is one of these.
enum Kind : uint8_t { kLiteral = 32, kEnd, kInvalid, kLong };

struct Symbol {
  uint8_t length, extra;
  uint16_t base;
};

constexpr Symbol symbol(int extra, int base) {
  return {0, static_cast<uint8_t>(extra), static_cast<uint16_t>(base)};
}

Symbol plain_symbol(int number) { return symbol(kLiteral, number); }

Symbol literal_or_length(int number) {
  if (number <= 256) return symbol(number < 256 ? kLiteral : kEnd, number);
  if (number >= 285) return symbol(number == 285 ? 0 : kInvalid, 258);
  const int rank = number - 257, extra = std::max(rank / 4 - 1, 0);
  return symbol(extra, 3 + (rank < 4 ? rank : (4 + rank % 4) << extra));
}

Symbol distance_symbol(int number) {
  if (number >= 30) return symbol(kInvalid, 0);
  const int extra = std::max(number / 2 - 1, 0);
  return symbol(extra, 1 + (number < 2 ? number : (2 + number % 2) << extra));
}

class Alphabet {
 public:
  void define(const uint8_t* lengths, int count, Symbol (*meaning)(int)) {
    counts_ = {};
    for (int number = 0; number < count; ++number) ++counts_[lengths[number]];
    int places[kLongestCode + 1], unused = 1, used = 0;
    for (int length = 1; length <= kLongestCode; used += counts_[length++]) {
      places[length] = used;
      unused = 2 * unused - counts_[length];
      require(unused >= 0);
    }
    require(unused == 0 || (meaning == distance_symbol && used == counts_[1]));
    for (int number = 0; number < count; ++number) {
      if (!lengths[number]) continue;
      (sorted_[places[lengths[number]]++] = meaning(number)).length = lengths[number];
    }
    // Codes come first bit lowest, so the table for one more bit starts as two copies of the last.
    table_[0] = symbol(kLong, 0);
    for (int length = 1, reversed = 0, index = 0; length <= kIndexBits; ++length) {
      const int half = 1 << (length - 1);
      std::copy_n(table_, half, table_ + half);
      for (int remaining = counts_[length]; remaining; --remaining) {
        table_[reversed] = sorted_[index++];
        for (int bit = half; bit && !((reversed ^= bit) & bit);) bit >>= 1;
      }
    }
  }

  Symbol take(Bits& bits) const {
    Symbol found = table_[bits.peek() & ((1 << kIndexBits) - 1)];
    if (__builtin_expect(found.extra == kLong, 0)) found = search(bits.peek());
    bits.drop(found.length);
    return found;
  }

 private:
  __attribute__((noinline)) Symbol search(uint64_t bits) const {
    for (int length = 1, rank = 0, index = 0; length <= kLongestCode; ++length, bits >>= 1) {
      rank = 2 * rank + (bits & 1);
      if (rank < counts_[length]) return sorted_[index + rank];
      rank -= counts_[length];
      index += counts_[length];
    }
    throw Irregular{};
  }

  Symbol table_[1 << kIndexBits], sorted_[288];
  std::array<int, kLongestCode + 1> counts_;
};

void define_fixed(Alphabet& literals, Alphabet& distances) {
  uint8_t lengths[288];
  for (int n = 0; n < 288; ++n) lengths[n] = n < 144 ? 8 : n < 256 ? 9 : n < 280 ? 7 : 8;
  literals.define(lengths, 288, literal_or_length);
  std::fill_n(lengths, 32, 5);
  distances.define(lengths, 32, distance_symbol);
}

void define_dynamic(Bits& bits, Alphabet& literals, Alphabet& distances) {
  constexpr uint8_t kOrder[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
  const int literal_count = 257 + bits.take(5), distance_count = 1 + bits.take(5);
  const int total = literal_count + distance_count;
  require(literal_count <= 286 && distance_count <= 30);
  uint8_t lengths[286 + 30] = {};
  for (int n = 0, given = 4 + bits.take(4); n < given; ++n) {
    bits.refill();
    lengths[kOrder[n]] = bits.take(3);
  }
  literals.define(lengths, 19, plain_symbol);
  for (int done = 0; done < total;) {
    bits.refill();
    const int code = literals.take(bits).base;
    const int times = code < 16 ? 1 : code == 18 ? 11 + bits.take(7) : 3 + bits.take(code - 14);
    require(done + times <= total && (code != 16 || done > 0));
    std::fill_n(lengths + done, times, code < 16 ? code : code == 16 ? lengths[done - 1] : 0);
    done += times;
  }
  require(lengths[256] != 0);
  literals.define(lengths, literal_count, literal_or_length);
  distances.define(lengths + literal_count, distance_count, distance_symbol);
}

uint8_t* expand_block(Bits& stream, const Alphabet& literals, const Alphabet& distances,
                      const uint8_t* start, uint8_t* to, const uint8_t* end) {
  Bits bits = stream;  // a copy, which can live in registers
  while (to <= end) {
    bits.refill();
    const Symbol first = literals.take(bits);
    if (first.extra == kLiteral) {
      *to++ = static_cast<uint8_t>(first.base);
      continue;
    }
    if (first.extra == kEnd) break;
    require(first.extra < kLiteral);
    const size_t length = first.base + bits.take(first.extra);
    const Symbol second = distances.take(bits);
    require(second.extra < kLiteral);
    const size_t distance = second.base + bits.take(second.extra);
    require(distance <= static_cast<size_t>(to - start));
    const uint8_t* from = to - distance;
    if (length <= std::min<size_t>(distance, 16)) {
      std::memmove(to, from, 16);
    } else if (distance >= 16) {
      for (size_t n = 0; n < length; n += 16) std::memcpy(to + n, from + n, 16);
    } else {
      for (size_t n = 0; n < length; ++n) to[n] = from[n];
    }
    to += length;
  }
  stream = bits;
  return to;
}

uint32_t adler32(Bytes bytes) {
  constexpr int kModulus = 65521, kRun = 4096;  // short enough that no sum overflows
  uint64_t sum = 1, sum_of_sums = 0;
  while (bytes.size) {
    const int count = static_cast<int>(std::min<size_t>(bytes.size, kRun));
    vectorised([&, count, run = bytes.take(count).data] {
      uint32_t plain = 0, weighted = 0;
      for (int n = 0; n < count; ++n) {
        plain += run[n];
        weighted += run[n] * (count - n);
      }
      sum_of_sums = (sum_of_sums + sum * count + weighted) % kModulus;
      sum = (sum + plain) % kModulus;
    });
  }
  return static_cast<uint32_t>(sum_of_sums << 16 | sum);
}

}  // namespace

uint8_t* inflate(Bytes stream, size_t count, Buffer& into) {
  const int header = stream.take16();
  require(header % 31 == 0 && (header & 0x8F20) == 0x0800);
  uint8_t *const start = into.reserve(count + kOvershoot), *const end = start + count, *to = start;
  Bits bits(stream);
  Alphabet literals, distances;
  for (bool last = false; !last; require(to <= end)) {
    bits.refill();
    last = bits.take(1);
    const int type = bits.take(2);
    require(type < 3);
    if (type == 0) {
      Bytes rest = bits.rest();
      const int length = rest.take16(false);
      require(rest.take16(false) == (length ^ 0xFFFF) && length <= end - to);
      to = std::copy_n(rest.take(length).data, length, to);
      bits = Bits(rest);
      continue;
    }
    type == 1 ? define_fixed(literals, distances) : define_dynamic(bits, literals, distances);
    vectorised([&] { to = expand_block(bits, literals, distances, start, to, end); });
  }
  require(to == end && checksums_match(adler32({start, count}), bits.rest().take32()));
  return start;
}

}  // namespace hvd
