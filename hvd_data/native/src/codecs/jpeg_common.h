// Decoding a region of the common kind of JPEG file.
#pragma once

#include <optional>

#include "codecs/jpeg_huffman.h"

namespace hvd {

class CommonJpegDecoder {
 public:
  // The result lives until the next call.
  Planes decode(const JpegHeader& header, Rect region);

 private:
  static constexpr int kRun = 16;  // coded units whose coefficients are held at once

  // One block of a coded unit.
  struct Block {
    const HuffmanTable *dc_table, *ac_table;
    int component;
    int place, stride;  // in `coefficients_`: for the first unit of a run, and from unit to unit
  };

  void prepare_blocks(const JpegHeader& header);
  void split_scan(Bytes scan, size_t interval_count);
  void decode_units(const JpegHeader& header, Rect units, int units_across, const Planes& to);
  void seek(int unit);
  void start_interval(int interval);
  void decode_run(int count);
  template <bool kKeep>
  void read_units(int count, int place_in_run);
  Planes to_rgb(const JpegHeader& header, const Planes& decoded, Rect covered, Rect region);

  HuffmanTable dc_tables_[4], ac_tables_[4];
  std::vector<Block> blocks_;
  // Two strips of luma, and one of each chroma.
  alignas(64) int16_t coefficients_[4][2 * kRun * 64];

  std::vector<const uint8_t*> interval_starts_;  // and the end of the last
  int interval_length_, interval_, next_unit_;
  const uint8_t* interval_end_;
  std::optional<BitReader> reader_;
  std::array<uint16_t, 3> dc_;

  Buffer unstuffed_, decoded_, rows_, rgb_;
};

}  // namespace hvd
