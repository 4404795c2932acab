#include "codecs/jpeg_common.h"

#include "codecs/jpeg_pixels.h"
#include "cpu.h"

namespace hvd {
namespace {

constexpr int kFirstRestart = 0xD0, kEndOfImage = 0xD9;
// The reader's position is checked after each coded unit: 6 blocks of 64 steps of 31 bits.
constexpr size_t kOverrun = 2048;

}  // namespace

Planes CommonJpegDecoder::decode(const JpegHeader& header, Rect region) {
  const JpegComponent& luma = header.components[0];
  const Size image = header.size, unit{8 * luma.down, 8 * luma.across};
  const int units_across = divide_up(image.width, unit.width);
  const int unit_count = units_across * divide_up(image.height, unit.height);
  interval_length_ = header.restart_interval ? header.restart_interval : unit_count;
  split_scan(header.scan, divide_up(unit_count, interval_length_));
  prepare_blocks(header);

  // Subsampled chroma is interpolated, which takes a neighbour on each side.
  const int above = luma.down - 1, beside = luma.across - 1;
  const Rect units = Rect::between(
      std::max(region.top - above, 0) / unit.height, std::max(region.left - beside, 0) / unit.width,
      divide_up(std::min(region.bottom() + above, image.height), unit.height),
      divide_up(std::min(region.right() + beside, image.width), unit.width));
  const Rect covered{units.top * unit.height, units.left * unit.width, units.height * unit.height,
                     units.width * unit.width};
  const Planes decoded = decoded_.planes(covered.size());
  decode_units(header, units, units_across, decoded);
  // Data that ends early at an end marker shows only here. Whether a file is readable must not
  // depend on the crop.
  if (next_unit_ < unit_count) {
    seek(unit_count - 1);
    read_units<false>(1, 0);
  }
  if (header.component_count == 1) return decoded.first_as_grey().crop(region.within(covered));
  return to_rgb(header, decoded, covered, region);
}

// Copies the scan without its stuffing and markers.
void CommonJpegDecoder::split_scan(Bytes scan, size_t interval_count) {
  uint8_t* to = unstuffed_.reserve(scan.size + kOverrun);
  interval_starts_.assign(1, to);
  for (;;) {
    const auto* escape = static_cast<const uint8_t*>(std::memchr(scan.data, 0xFF, scan.size));
    require(escape);
    const Bytes plain = scan.take(escape - scan.data + 1);
    to = std::copy_n(plain.data, plain.size, to);
    int marker = scan.take8();
    if (marker == 0) continue;
    while (marker == 0xFF) marker = scan.take8();
    interval_starts_.push_back(--to);
    const size_t complete = interval_starts_.size() - 1;
    if (complete == interval_count) {
      require(marker == kEndOfImage);
      std::fill_n(to, kOverrun, 0);
      return;
    }
    require(marker == kFirstRestart + static_cast<int>((complete - 1) % 8));
  }
}

void CommonJpegDecoder::prepare_blocks(const JpegHeader& header) {
  constexpr int kStrip = sizeof coefficients_[0] / sizeof(int16_t);
  blocks_.clear();
  for (int index = 0; index < header.component_count; ++index) {
    const JpegComponent& part = header.components[index];
    dc_tables_[part.dc_table].define(header.dc_tables[part.dc_table], true);
    ac_tables_[part.ac_table].define(header.ac_tables[part.ac_table], false);
    for (int block = 0; block < part.down * part.across; ++block) {
      const int strip = index ? index + 1 : block / part.across;
      blocks_.push_back({&dc_tables_[part.dc_table], &ac_tables_[part.ac_table], index,
                         strip * kStrip + block % part.across * 64, part.across * 64});
    }
  }
  std::memset(coefficients_, 0, sizeof coefficients_);
}

void CommonJpegDecoder::decode_units(const JpegHeader& header, Rect units, int units_across,
                                     const Planes& to) {
  start_interval(0);
  for (int row = 0; row < units.height; ++row) {
    seek((units.top + row) * units_across + units.left);
    for (int column = 0; column < units.width; column += kRun) {
      const int count = std::min(kRun, units.width - column);
      decode_run(count);
      for (int index = 0; index < header.component_count; ++index) {
        const JpegComponent& part = header.components[index];
        for (int strip = 0; strip < part.down; ++strip) {
          inverse_dct(coefficients_[index ? index + 1 : strip], count * part.across,
                      header.quantisers[part.quantiser],
                      to.row(index, 8 * (row * part.down + strip)) + 8 * column * part.across,
                      to.stride);
        }
      }
    }
  }
}

void CommonJpegDecoder::seek(int unit) {
  if (unit / interval_length_ != interval_) start_interval(unit / interval_length_);
  read_units<false>(unit - next_unit_, 0);
}

void CommonJpegDecoder::start_interval(int interval) {
  interval_ = interval;
  next_unit_ = interval * interval_length_;
  reader_.emplace(interval_starts_[interval]);
  interval_end_ = interval_starts_[interval + 1];
  dc_ = {};
}

void CommonJpegDecoder::decode_run(int count) {
  for (int done = 0; done < count;) {
    if (next_unit_ / interval_length_ != interval_) start_interval(interval_ + 1);
    const int now = std::min(count - done, interval_length_ - next_unit_ % interval_length_);
    read_units<true>(now, done);
    done += now;
  }
}

template <bool kKeep>
void CommonJpegDecoder::read_units(int count, int place_in_run) {
  vectorised([this, count, place_in_run] {
    BitReader reader = *reader_;  // a copy, which can live in registers
    int16_t* run = reinterpret_cast<int16_t*>(coefficients_);
    for (int unit = place_in_run; unit < place_in_run + count; ++unit) {
      for (const Block& block : blocks_) {
        require(huffman::decode_block<kKeep>(
            reader, *block.dc_table, *block.ac_table, dc_[block.component],
            kKeep ? run + block.place + unit * block.stride : nullptr));
      }
      require(reader.position() <= interval_end_);
    }
    reader_ = reader;
  });
  next_unit_ += count;
}

Planes CommonJpegDecoder::to_rgb(const JpegHeader& header, const Planes& decoded, Rect covered,
                                 Rect region) {
  const JpegComponent& luma = header.components[0];
  const Rect wanted = region.within(covered);
  const Planes rgb = rgb_.planes(region.size());
  // Where the image ends inside a block, interpolation repeats its last sample.
  const int chroma_width = divide_up(std::min(covered.width, header.size.width - covered.left), 2);
  const int chroma_height =
      divide_up(std::min(covered.height, header.size.height - covered.top), 2);
  const Planes rows = rows_.planes({1, covered.width + 128});
  for (int y = wanted.top; y < wanted.bottom(); ++y) {
    const uint8_t* chroma[2];
    for (int c = 0; c < 2; ++c) {
      chroma[c] = decoded.row(c + 1, y / luma.down);
      if (luma.across == 1) continue;
      const int far = std::clamp(y / 2 + (y % 2 ? 1 : -1), 0, chroma_height - 1);
      double_chroma(chroma[c], luma.down == 2 ? decoded.row(c + 1, far) : nullptr, chroma_width,
                    reinterpret_cast<uint16_t*>(rows.data[2]), rows.data[c]);
      chroma[c] = rows.data[c];
    }
    ycbcr_to_rgb(decoded.row(0, y) + wanted.left, chroma[0] + wanted.left, chroma[1] + wanted.left,
                 rgb, y - wanted.top);
  }
  return rgb;
}

}  // namespace hvd
