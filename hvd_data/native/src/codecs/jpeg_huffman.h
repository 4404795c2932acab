// Huffman decoding of sequential JPEG, where most of a photograph's time goes.
//
// Each table look-up waits for the one before, so a look-up yields two coefficients where it can,
// and everything else (refilling, finding values, storing) stays off that chain and takes no
// branch.
#pragma once

#include <array>
#include <vector>

#include "codecs/jpeg_header.h"

namespace hvd {

// Reads entropy-coded bytes from which the stuffing was removed. It never checks for their end.
class BitReader {
 public:
  explicit BitReader(const uint8_t* start) : next_(start) { refill(); }

  // After a refill at least 56 bits are valid, and one step takes at most 31.
  uint64_t bits() const { return bits_; }
  void drop(unsigned count) {
    bits_ <<= count;
    count_ -= count;
  }
  void refill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += 7 - (count_ >> 3);
    count_ |= 56;
  }
  size_t bits_since(const uint8_t* start) const { return 8 * (next_ - start) - count_; }
  // The first byte of which no bit was dropped.
  const uint8_t* position() const { return next_ - (count_ >> 3); }

 private:
  const uint8_t* next_;
  uint64_t bits_ = 0;
  uint64_t count_ = 0;
};

// What some bits mean: perhaps one whole coefficient, then a symbol whose value ends the step.
struct HuffmanStep {
  uint8_t length;        // in bits; 0 where the code is longer than the table's index
  uint8_t advance;       // coefficients covered, plus kEndOfBlock where that is the symbol
  uint8_t first_length;  // for when the first coefficient fills the block
  uint8_t first_offset;
  int16_t first_value;
  uint16_t value_mask;
};

constexpr int kEndOfBlock = 128;

class HuffmanTable {
 public:
  static constexpr int kAcBits = 11, kDcBits = 8;

  // Does nothing if the definition is the last one, as it is in most folders.
  void define(Bytes definition, bool is_dc);

  const HuffmanStep* steps() const { return steps_; }
  const HuffmanStep* long_step(uint64_t bits) const;

 private:
  struct Code {
    int bits, length;
    HuffmanStep step;
  };
  void fill_pairs(const Code& first);

  HuffmanStep steps_[1 << kAcBits];
  std::vector<Code> codes_;       // shortest first
  int limits_[17], offsets_[17];  // by length: the first bits that are no code; bits to index
  std::vector<uint8_t> definition_;
};

namespace huffman {

// Zigzag position to place in the block. A step that ends the block may store beyond it: in place
// 0, which the DC coefficient then overwrites.
inline constexpr auto kPlaces = [] {
  std::array<uint8_t, 256> places{};
  for (int position = 0; position < 64; ++position) places[position] = kZigzag[position];
  return places;
}();

inline int last_value(uint64_t bits, const HuffmanStep& step) {
  const int mask = step.value_mask, raw = static_cast<int>(bits >> (-step.length & 63)) & mask;
  return raw - (((2 * raw - mask) >> 31) & mask);
}

// Decodes one block into zeroed memory, or only passes over it. Returns false at a run that
// leaves the block.
template <bool kKeep>
inline bool decode_block(BitReader& reader, const HuffmanTable& dc_table,
                         const HuffmanTable& ac_table, uint16_t& dc, int16_t* block) {
  const HuffmanStep* step = dc_table.steps() + (reader.bits() >> (64 - HuffmanTable::kDcBits));
  reader.refill();
  if (__builtin_expect(!step->length, 0)) step = dc_table.long_step(reader.bits());
  dc += last_value(reader.bits(), *step);
  reader.drop(step->length);

  for (size_t position = 1;;) {
    step = ac_table.steps() + (reader.bits() >> (64 - HuffmanTable::kAcBits));
    reader.refill();
    if (__builtin_expect(!step->length, 0)) step = ac_table.long_step(reader.bits());
    const size_t first = position + step->first_offset;
    position += step->advance;
    if (kKeep) {
      block[kPlaces[first]] = step->first_value;
      block[kPlaces[position - 1]] = static_cast<int16_t>(last_value(reader.bits(), *step));
    }
    if (__builtin_expect(position < 64, 1)) {
      reader.drop(step->length);
      continue;
    }
    // If the first coefficient was the block's last, the other bits belong to the next block.
    const unsigned surplus = step->length - step->first_length;
    reader.drop(step->length - (surplus & -unsigned{first == 63}));
    if (kKeep) block[0] = static_cast<int16_t>(dc);
    return (first == 63) | ((first < 63) & ((position == 64) | (position > kEndOfBlock)));
  }
}

}  // namespace huffman
}  // namespace hvd
