#include "codecs/jpeg_common.h"

#include "codecs/jpeg_pixels.h"

namespace hvd {
namespace {

// How a file's blocks become pixels at some reduction.
struct Scale {
  Scale(const JpegHeader& header, int reduction)
      : luma_side(8 / reduction),
        image(reduced(header.size, reduction)),
        unit{luma_side * header.components[0].down, luma_side * header.components[0].across} {
    // As libjpeg does, it reduces 4:2:0 chroma less, which then needs no enlarging.
    const bool is_enlarged_already = reduction > 1 && header.components[0].down == 2;
    chroma_side = is_enlarged_already ? 2 * luma_side : luma_side;
  }
  // How many pixels share a sample of chroma.
  int down() const { return unit.height / chroma_side; }
  int across() const { return unit.width / chroma_side; }

  int luma_side, chroma_side;
  Size image, unit;
};

void to_rgb(const Scale& scale, const Planes& decoded, Rect covered, Rect region, const Planes& rgb,
            Buffer& spare) {
  const Rect wanted = region.within(covered);
  // Where the image ends inside a block, interpolation repeats its last sample.
  const int chroma_width = divide_up(std::min(covered.width, scale.image.width - covered.left), 2);
  const int chroma_height =
      divide_up(std::min(covered.height, scale.image.height - covered.top), 2);
  const bool is_smoothed = scale.luma_side > 1 && scale.image.width > 4;
  const Planes rows = spare.planes({1, covered.width + 128});
  for (int y = wanted.top; y < wanted.bottom(); ++y) {
    const uint8_t* chroma[2];
    for (int c = 0; c < 2; ++c) {
      chroma[c] = decoded.row(c + 1, y / scale.down());
      if (scale.across() == 1) continue;
      if (is_smoothed) {
        const int far = std::clamp(y / 2 + (y % 2 ? 1 : -1), 0, chroma_height - 1);
        double_chroma(chroma[c], scale.down() == 2 ? decoded.row(c + 1, far) : nullptr,
                      chroma_width, reinterpret_cast<uint16_t*>(rows.data[2]), rows.data[c]);
      } else {
        for (int x = 0; x < covered.width; ++x) rows.data[c][x] = chroma[c][x / 2];
      }
      chroma[c] = rows.data[c];
    }
    ycbcr_to_rgb(decoded.row(0, y) + wanted.left, chroma[0] + wanted.left, chroma[1] + wanted.left,
                 rgb, y - wanted.top);
  }
}

void decode_run(ScanReader& scan, const JpegHeader& header, const Scale& scale, Rect run,
                const Planes& to) {
  scan.read_run(run.width);
  for (int index = 0; index < header.component_count; ++index) {
    const JpegComponent& part = header.components[index];
    const int side = index ? scale.chroma_side : scale.luma_side, count = run.width * part.across;
    const int16_t* quantiser = header.quantisers[part.quantiser];
    for (int strip = 0; strip < part.down; ++strip) {
      int16_t* blocks = scan.strip(index ? index + 1 : strip);
      uint8_t* pixels =
          to.row(index, side * (run.top * part.down + strip)) + side * run.left * part.across;
      if (side == 8) {
        inverse_dct(blocks, count, quantiser, pixels, to.stride);
      } else {
        inverse_dct_reduced(blocks, count, quantiser, side, pixels, to.stride);
      }
    }
  }
}

}  // namespace

Planes CommonJpegDecoder::decode(const JpegHeader& header, int reduction, Rect region) {
  const Scale scale(header, reduction);
  const Size image = scale.image, unit = scale.unit;
  const Size all{divide_up(image.height, unit.height), divide_up(image.width, unit.width)};
  scan_.open(header, all);

  // Subsampled chroma is interpolated, which takes a neighbour on each side.
  const int above = scale.down() - 1, beside = scale.across() - 1;
  const Rect units = Rect::between(
      std::max(region.top - above, 0) / unit.height, std::max(region.left - beside, 0) / unit.width,
      divide_up(std::min(region.bottom() + above, image.height), unit.height),
      divide_up(std::min(region.right() + beside, image.width), unit.width));
  const Rect covered{units.top * unit.height, units.left * unit.width, units.height * unit.height,
                     units.width * unit.width};
  const Planes decoded = decoded_.planes(covered.size());
  for (int row = 0; row < units.height; ++row) {
    scan_.seek((units.top + row) * all.width + units.left);
    for (int column = 0; column < units.width; column += ScanReader::kRun) {
      const Rect run{row, column, 1, std::min(ScanReader::kRun, units.width - column)};
      decode_run(scan_, header, scale, run, decoded);
    }
  }
  scan_.finish();
  if (header.component_count == 1) return decoded.first_as_grey().crop(region.within(covered));
  const Planes rgb = rgb_.planes(region.size());
  to_rgb(scale, decoded, covered, region, rgb, rows_);
  return rgb;
}

}  // namespace hvd
