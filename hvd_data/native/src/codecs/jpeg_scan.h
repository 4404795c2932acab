// Reading coded units from anywhere in the scan of a common JPEG file.
#pragma once

#include "codecs/jpeg_huffman.h"
#include "codecs/jpeg_seek.h"

namespace hvd {

class ScanReader {
 public:
  static constexpr int kRun = 16;  // coded units whose coefficients are held at once

  // `units` is how many the image has.
  void open(const JpegHeader& header, Size units);
  // Only forwards.
  void seek(int unit);
  // Decodes the next units into `strip`s, which the caller leaves as zeros again.
  void read_run(int count);
  // Data that ends early at an end marker shows only here. Whether a file is readable must not
  // depend on the crop.
  void finish();

  // A row of a run's blocks: two strips of luma, then one of each chroma.
  int16_t* strip(int number) { return coefficients_[number]; }

 private:
  // One block of a coded unit.
  struct Block {
    const HuffmanTable *dc_table, *ac_table;
    int component;
    int place, stride;  // in `coefficients_`: for the first unit of a run, and from unit to unit
  };

  void prepare_blocks(const JpegHeader& header);
  void split_scan(Bytes scan, size_t interval_count);
  void start_interval(int interval);
  template <bool kKeep>
  void advance(int count, int place_in_run);
  template <bool kKeep>
  void read_units(int count, int place_in_run);
  void note_point();

  HuffmanTable dc_tables_[4], ac_tables_[4];
  std::vector<Block> blocks_;
  alignas(64) int16_t coefficients_[4][2 * kRun * 64];

  Buffer unstuffed_;
  std::vector<const uint8_t*> interval_starts_;  // and the end of the last
  int unit_count_, interval_length_, interval_, next_unit_;
  const uint8_t* interval_end_;
  std::optional<BitReader> reader_;
  std::array<uint16_t, 3> dc_;

  SeekLayout layout_;
  ContentHash hash_;
  const SeekPoint* table_;
  std::vector<SeekPoint> noted_;
  int unit_to_note_;  // past the last where no table is being made
};

}  // namespace hvd
