#include "codecs/jpeg_scan.h"

#include "cpu.h"

namespace hvd {
namespace {

constexpr int kFirstRestart = 0xD0, kEndOfImage = 0xD9;
// The reader's position is checked after each coded unit: 6 blocks of 64 steps of 31 bits.
constexpr size_t kOverrun = 2048;

}  // namespace

void ScanReader::open(const JpegHeader& header, Size units) {
  unit_count_ = units.height * units.width;
  interval_length_ = header.restart_interval ? header.restart_interval : unit_count_;
  split_scan(header.scan, divide_up(unit_count_, interval_length_));
  prepare_blocks(header);
  start_interval(0);

  // Restart markers are a seek table of the file's own.
  layout_ = interval_length_ < unit_count_ ? SeekLayout() : SeekLayout(header.file.size, units);
  table_ = nullptr;
  noted_.clear();
  unit_to_note_ = unit_count_;
  if (!layout_.count()) return;
  hash_ = hash_of(header.file);
  table_ = seek_store.find(hash_, layout_.count());
  if (!table_ && seek_store.has_room_for(layout_.count())) unit_to_note_ = 0;
}

void ScanReader::finish() {
  if (table_) return;
  if (next_unit_ < unit_count_) {
    seek(unit_count_ - 1);
    advance<false>(1, 0);
  }
  if (layout_.count() && static_cast<int>(noted_.size()) == layout_.count())
    seek_store.add(hash_, noted_.data(), layout_.count());
}

// Copies the scan without its stuffing and markers.
void ScanReader::split_scan(Bytes scan, size_t interval_count) {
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

void ScanReader::prepare_blocks(const JpegHeader& header) {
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

void ScanReader::seek(int unit) {
  if (unit / interval_length_ != interval_) start_interval(unit / interval_length_);
  if (table_) {
    const int number = layout_.point_at_or_before(unit);
    if (layout_.unit_of(number) > next_unit_) {
      const SeekPoint point = table_[number];
      require(point.bit() / 8 < static_cast<size_t>(interval_end_ - interval_starts_[0]));
      reader_.emplace(interval_starts_[0] + point.bit() / 8);
      reader_->drop(point.bit() % 8);
      dc_ = point.dc();
      next_unit_ = layout_.unit_of(number);
    }
  }
  advance<false>(unit - next_unit_, 0);
}

void ScanReader::start_interval(int interval) {
  interval_ = interval;
  next_unit_ = interval * interval_length_;
  reader_.emplace(interval_starts_[interval]);
  interval_end_ = interval_starts_[interval + 1];
  dc_ = {};
}

void ScanReader::read_run(int count) {
  for (int done = 0; done < count;) {
    if (next_unit_ / interval_length_ != interval_) start_interval(interval_ + 1);
    const int now = std::min(count - done, interval_length_ - next_unit_ % interval_length_);
    advance<true>(now, done);
    done += now;
  }
}

template <bool kKeep>
void ScanReader::read_units(int count, int place_in_run) {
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

template <bool kKeep>
void ScanReader::advance(int count, int place_in_run) {
  while (count) {
    while (next_unit_ == unit_to_note_) note_point();
    const int now = std::min(count, unit_to_note_ - next_unit_);
    read_units<kKeep>(now, place_in_run);
    count -= now;
    place_in_run += now;
  }
}

void ScanReader::note_point() {
  const auto point = SeekPoint::of(reader_->bits_since(interval_starts_[0]), dc_);
  if (point) noted_.push_back(*point);
  const int next = static_cast<int>(noted_.size());
  unit_to_note_ = point && next < layout_.count() ? layout_.unit_of(next) : unit_count_;
}

}  // namespace hvd
