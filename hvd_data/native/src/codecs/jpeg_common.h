// Decoding a region of the common kind of JPEG file.
#pragma once

#include "codecs/jpeg_scan.h"

namespace hvd {

class CommonJpegDecoder {
 public:
  // `region` lies in the image as reduced by 1, 2, 4 or 8. The result lives until the next call.
  Planes decode(const JpegHeader& header, int reduction, Rect region);

 private:
  ScanReader scan_;
  Buffer decoded_, rows_, rgb_;
};

}  // namespace hvd
