#include "codecs/jpeg_header.h"

#include "codecs/orientation.h"

namespace hvd {
namespace {

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kScan = 0xDA,
  kQuantisers = 0xDB,
  kRestartInterval = 0xDD,
  kFirstApplication = 0xE0,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

constexpr int kLibjpegLongestSide = 65500;

// Accepts no header that Pillow or libjpeg would refuse.
class Parser {
 public:
  JpegHeader parse(Bytes file) {
    header_.file = file;
    file.take(2);
    for (;;) {
      require(file.take8() == 0xFF);
      int marker;
      while ((marker = file.take8()) == 0xFF) continue;
      const int length = file.take16();
      require(length >= 2);
      const Bytes segment = file.take(length - 2);
      if (marker != kScan) {
        read_segment(marker, segment);
        continue;
      }
      require(header_.component_count > 0);
      header_.orientation = exif_count_ > 1 ? 0 : orientation_of(exif_, xmp_);
      header_.is_common = read_scan(segment) && is_sequential_ && has_common_colours();
      header_.scan = file;
      return header_;
    }
  }

 private:
  void read_segment(int marker, Bytes segment) {
    switch (marker) {
      case kProgressive:
        is_sequential_ = false;
        [[fallthrough]];
      case kBaseline:
      case kExtended:
        return read_frame(segment);
      case kHuffmanTables:
        return read_huffman_tables(segment);
      case kQuantisers:
        return read_quantisers(segment);
      case kRestartInterval:
        require(segment.size == 2);
        header_.restart_interval = segment.take16();
        return;
      case kComment:
        return;
      default:
        require(kFirstApplication <= marker && marker <= kLastApplication);
        return read_application(marker - kFirstApplication, segment);
    }
  }

  void read_frame(Bytes segment) {
    require(header_.component_count == 0 && segment.take8() == 8);
    for (int* side : {&header_.size.height, &header_.size.width}) {
      *side = segment.take16();
      require(0 < *side && *side <= kLibjpegLongestSide);
    }
    const int count = header_.component_count = segment.take8();
    require(0 < count && count <= 4 && segment.size == 3u * count);
    for (int index = 0; index < count; ++index) {
      const int id = segment.take8(), sampling = segment.take8(), quantiser = segment.take8();
      const int across = sampling >> 4, down = sampling & 15;
      require(0 < across && across <= 4 && 0 < down && down <= 4 && quantiser < 4);
      // A lone component is coded block by block, whatever it declares.
      header_.components[index] = {id, count > 1 ? across : 1, count > 1 ? down : 1, quantiser, 0,
                                   0};
    }
  }

  void read_huffman_tables(Bytes segment) {
    while (segment.size) {
      const int name = segment.take8();
      require((name & ~0x13) == 0);
      size_t symbols = 0;
      for (Bytes counts = Bytes(segment).take(16); counts.size;) symbols += counts.take8();
      require(symbols <= 256);
      (name >> 4 ? header_.ac_tables : header_.dc_tables)[name & 3] = segment.take(16 + symbols);
    }
  }

  void read_quantisers(Bytes segment) {
    while (segment.size) {
      const int name = segment.take8();
      require((name & ~0x13) == 0);
      has_quantiser_[name & 3] = true;
      for (const int position : kZigzag) {
        const int step = name >> 4 ? segment.take16() : segment.take8();
        header_.quantisers[name & 3][position] = static_cast<int16_t>(step);
      }
    }
  }

  void read_application(int number, Bytes segment) {
    if (number == 0 && segment.starts_with("JFIF")) {
      require(segment.size >= 14 && segment.data[4] == 0);
      is_jfif_ = true;
    } else if (number == 1 && segment.starts_with("Exif\0\0")) {
      exif_ = segment.after(6);
      ++exif_count_;
    } else if (number == 1 && segment.starts_with("http://ns.adobe.com/xap/1.0/\0")) {
      xmp_ = segment;
    } else if (number == 2 && segment.starts_with("ICC_PROFILE\0")) {
      require(segment.size >= 14);
    } else if (number == 13 && segment.starts_with("Photoshop 3.0\0")) {
      // Pillow refuses a last resource that ends just before the length of its name.
      require(segment.text().substr(segment.size - 6, 4) != "8BIM");
    } else if (number == 14 && segment.starts_with("Adobe")) {
      adobe_transform_ = segment.after(11).take8();
    }
  }

  // Whether the scan is the whole image, with every table that it needs.
  bool read_scan(Bytes segment) {
    if (segment.take8() != header_.component_count) return false;
    for (int index = 0; index < header_.component_count; ++index) {
      JpegComponent& component = header_.components[index];
      const int id = segment.take8(), tables = segment.take8();
      if (id != component.id || (tables & ~0x33) || !has_quantiser_[component.quantiser])
        return false;
      component.dc_table = tables >> 4;
      component.ac_table = tables & 3;
      if (!header_.dc_tables[tables >> 4].size || !header_.ac_tables[tables & 3].size) return false;
    }
    return segment.size == 3 && segment.starts_with("\x00\x3F\x00");
  }

  bool has_common_colours() const {
    if (header_.component_count != 3) return header_.component_count == 1;
    const auto &luma = header_.components[0], &blue = header_.components[1],
               &red = header_.components[2];
    const bool numbered = blue.id == luma.id + 1 && red.id == luma.id + 2;
    const bool is_ycbcr = is_jfif_ || adobe_transform_ != 0;
    // libjpeg does not smooth chroma that is one or two samples wide.
    const bool smoothed = luma.across == 1 || header_.size.width > 4;
    return numbered && is_ycbcr && smoothed && luma.across <= 2 && luma.down <= luma.across &&
           blue.across * blue.down * red.across * red.down == 1;
  }

  JpegHeader header_{};
  bool is_sequential_ = true, is_jfif_ = false, has_quantiser_[4] = {};
  int adobe_transform_ = -1, exif_count_ = 0;
  Bytes exif_, xmp_;
};

}  // namespace

JpegHeader read_jpeg_header(Bytes file) { return Parser().parse(file); }

}  // namespace hvd
