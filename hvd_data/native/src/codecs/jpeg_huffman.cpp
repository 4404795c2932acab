#include "codecs/jpeg_huffman.h"

namespace hvd {
namespace {

HuffmanStep lone_step(int code_length, int symbol) {
  const int run = symbol >> 4, size = symbol & 15;
  const bool ends = size == 0 && run != 15;
  const auto length = static_cast<uint8_t>(code_length + size);
  return {length, static_cast<uint8_t>(ends ? kEndOfBlock : run + 1),
          length, static_cast<uint8_t>(ends ? 0 : run),
          0,      static_cast<uint16_t>((1 << size) - 1)};
}

}  // namespace

void HuffmanTable::define(Bytes definition, bool is_dc) {
  const uint8_t *start = definition.data, *end = start + definition.size;
  if (std::equal(start, end, definition_.begin(), definition_.end())) return;
  definition_.clear();
  codes_.clear();
  Bytes counts = definition.take(16);
  for (int length = 1, bits = 0; length <= 16; ++length, bits *= 2) {
    offsets_[length] = static_cast<int>(codes_.size()) - bits;
    for (int remaining = counts.take8(); remaining; --remaining) {
      const int symbol = definition.take8();
      require(!is_dc || symbol < 16);
      codes_.push_back({bits++, length, lone_step(length, symbol)});
    }
    require(bits < 1 << length);
    limits_[length] = bits;
  }

  const int index_bits = is_dc ? kDcBits : kAcBits;
  std::fill_n(steps_, 1 << index_bits, HuffmanStep{});
  for (const Code& code : codes_) {
    const int spare = index_bits - code.length;
    if (spare < 0) break;
    std::fill_n(steps_ + (code.bits << spare), 1 << spare, code.step);
    if (!is_dc && code.step.advance != kEndOfBlock && code.step.length < kAcBits) fill_pairs(code);
  }
  definition_.assign(start, end);
}

void HuffmanTable::fill_pairs(const Code& first) {
  const int mask = first.step.value_mask, room = kAcBits - first.step.length;
  for (const Code& second : codes_) {
    const int spare = room - second.length;
    if (spare < 0) break;
    HuffmanStep pair = first.step;
    pair.length += second.step.length;
    pair.advance += second.step.advance;
    pair.value_mask = second.step.value_mask;
    for (int raw = 0; raw <= mask; ++raw) {
      pair.first_value = static_cast<int16_t>(2 * raw > mask ? raw : raw - mask);
      const int prefix = (first.bits * (mask + 1) + raw) << room;
      std::fill_n(steps_ + prefix + (second.bits << spare), 1 << spare, pair);
    }
  }
}

const HuffmanStep* HuffmanTable::long_step(uint64_t bits) const {
  int length = kDcBits + 1;
  for (int longer = length; longer <= 16; ++longer) {
    length += static_cast<int>(bits >> (64 - longer)) >= limits_[longer];
  }
  require(length <= 16);
  return &codes_[offsets_[length] + static_cast<int>(bits >> (64 - length))].step;
}

}  // namespace hvd
