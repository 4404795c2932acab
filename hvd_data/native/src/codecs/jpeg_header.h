// A JPEG file's markers, up to its first scan.
#pragma once

#include "codecs/bytes.h"

namespace hvd {

constexpr uint8_t kZigzag[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

struct JpegComponent {
  int id, across, down;  // blocks in a coded unit
  int quantiser, dc_table, ac_table;
};

struct JpegHeader {
  Bytes file;
  Size size;
  int orientation;  // EXIF's, or 0 where only Pillow can tell
  int component_count;
  JpegComponent components[4];
  // One Huffman-coded sequential scan of grey, or of YCbCr at 4:4:4, 4:2:2 or 4:2:0.
  bool is_common;

  // The rest is complete only for a common file.
  int restart_interval;
  int16_t quantisers[4][64];         // in the block's own order
  Bytes dc_tables[4], ac_tables[4];  // 16 counts, then the symbols
  Bytes scan;                        // to the end of the file
};

inline bool is_jpeg(Bytes file) { return file.starts_with("\xFF\xD8\xFF"); }

JpegHeader read_jpeg_header(Bytes file);

}  // namespace hvd
