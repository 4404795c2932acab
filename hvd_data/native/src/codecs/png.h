// Decoding a region of an 8-bit, non-interlaced PNG file.
#pragma once

#include "codecs/bytes.h"

namespace hvd {

inline bool is_png(Bytes file) { return file.starts_with("\x89PNG\r\n\x1A\n"); }

class PngDecoder {
 public:
  // False for another kind.
  bool open(Bytes file);
  Size size() const { return size_; }
  bool has_alpha() const { return channels_ % 2 == 0; }
  uint32_t palette_crc() const { return palette_crc_; }
  bool has_one_channel() const { return channels_ == 1; }
  // Makes `decode` give a palette's indices in place of its colours.
  void ignore_palette() { has_palette_ = false; }
  // Checks the whole file, so that damage is noticed whatever the region.
  Planes decode(Rect region, Scratch& scratch);

 private:
  uint32_t palette_crc_;
  Size size_;
  int channels_;
  bool has_palette_;
  uint8_t palette_[3 * 256];
  Bytes stream_;
  Buffer compressed_;
};

}  // namespace hvd
