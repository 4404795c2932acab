// One image: its upright size at once, and then the pixels of a region.
#pragma once

#include "codecs/jpeg_common.h"
#include "codecs/libjpeg/region.h"
#include "codecs/png.h"
#include "io/file.h"

namespace hvd {

// Set once, before any work, if that library loads.
inline decltype(&hvd_decode_with_libjpeg) decode_with_libjpeg = nullptr;

class Source {
 public:
  // Returns the state of the bytes before they are read.
  const std::optional<FileKey>& find(const Inputs& inputs, int64_t slot);
  // False, like Irregular from any method, leaves the file to Pillow.
  bool open();

  Size size() const { return size_; }
  const Block& edits() const { return inputs_->edits; }
  // Read-only, and valid until the next call.
  Planes read(Rect region);

 private:
  enum class Kind { kCached, kDecoded, kCommonJpeg, kOtherJpeg, kPng };
  bool open_png();
  bool open_jpeg();
  // Sets the reduction for an image of that size; false if it has too many pixels.
  bool admit(Size stored);
  Planes decode(Rect region);
  Planes copy_decoded(Rect region);

  const Inputs* inputs_;
  int64_t slot_;
  SlotBytes place_;
  std::optional<FileKey> key_;
  Kind kind_;
  Size size_;
  int orientation_, reduction_;
  Bytes bytes_;
  Planes cached_;
  JpegHeader header_;
  CommonJpegDecoder jpeg_;
  PngDecoder png_;
  Buffer content_;
  Scratch scratch_;
};

}  // namespace hvd
