// One image file: its upright size at once, and then the pixels of a region.
#pragma once

#include "io/file.h"
#include "codecs/jpeg_common.h"
#include "codecs/libjpeg/region.h"
#include "codecs/png.h"

namespace hvd {

// Set once, before any work, if that library loads.
inline decltype(&hvd_decode_with_libjpeg) decode_with_libjpeg = nullptr;

class Source {
 public:
  // False, like Irregular from any method, leaves the file to Pillow.
  bool open(const FileList& files, int64_t slot);
  bool open(Bytes file, bool exif);
  void open(const GivenPixels& pixels);

  Size size() const { return size_; }
  // The file's state before it was read.
  const std::optional<FileKey>& key() const { return key_; }
  // Read-only, and valid until the next call.
  Planes read(Rect region);

 private:
  enum class Kind { kCached, kGiven, kCommonJpeg, kOtherJpeg, kPng };
  Planes decode(Rect region);

  const FileList* files_ = nullptr;
  std::string path_;
  std::optional<FileKey> key_;
  Kind kind_;
  Size size_;
  int orientation_;
  Bytes bytes_;
  Planes cached_;
  JpegHeader header_;
  CommonJpegDecoder jpeg_;
  PngDecoder png_;
  Buffer content_;
  Scratch scratch_;
};

}  // namespace hvd
