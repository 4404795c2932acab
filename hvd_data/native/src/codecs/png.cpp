#include "codecs/png.h"

#include "codecs/inflate.h"
#include "cpu.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

enum RowFilter { kNone, kLeft, kAbove, kAverage, kPaeth };
constexpr int kPaletteType = 3;
constexpr int kChannelsOfType[] = {1, 0, 3, 1, 2, 0, 4};
constexpr uint32_t kLongestSide = 1 << 20;

uint32_t crc32(Bytes bytes) {
  uint32_t crc = ~0u;
  while (bytes.size) {
    crc ^= bytes.take8();
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

// Whether the chunk can change neither Pillow's pixels nor its verdict.
bool is_harmless(std::string_view name, Bytes content) {
  constexpr std::pair<std::string_view, size_t> kFixed[] = {
      {"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1}, {"pHYs", 9}};
  for (const auto& [known, size] : kFixed) {
    if (name == known) return content.size == size;
  }
  if (name != "tEXt") return name == "tIME" || name == "bKGD" || name == "sBIT";
  for (const auto* key : {"Software", "Comment", "Title", "Author", "Creation Time", "date:"}) {
    if (content.text().rfind(key, 0) == 0) return content.size < 1024;
  }
  return false;
}

// Each pixel depends on its left neighbour, so its channels go side by side in one vector.
template <class Predict>
void add_predictions(uint8_t* row, const uint8_t* above, int count, int channels, Predict predict) {
  using Bytes8 = uint8_t __attribute__((vector_size(8)));
  using Words = int16_t __attribute__((vector_size(16)));
  Words left{}, corner{}, next = __builtin_convertvector(load<Bytes8>(row), Words);
  for (int x = 0; x < count; x += channels) {
    const Words up = __builtin_convertvector(load<Bytes8>(above + x), Words);
    left = (next + predict(left, up, corner)) & 255;
    corner = up;
    next = __builtin_convertvector(load<Bytes8>(row + x + channels), Words);
    const Bytes8 result = __builtin_convertvector(left, Bytes8);
    std::memcpy(row + x, &result, channels);
  }
}

template <int kChannels>
void unfilter(int filter, uint8_t* row, const uint8_t* above, int count) {
  if (filter == kAbove) {
    for (int x = 0; x < count; ++x) row[x] += above[x];
  } else if (filter == kLeft) {
    add_predictions(row, above, count, kChannels, [](auto left, auto, auto) { return left; });
  } else if (filter == kAverage) {
    add_predictions(row, above, count, kChannels,
                    [](auto left, auto up, auto) { return (left + up) >> 1; });
  } else if (filter == kPaeth) {
    // The nearest of the three to left + up - corner, in as few dependent steps as can be.
    add_predictions(row, above, count, kChannels, [](auto left, auto up, auto corner) {
      const auto least = left < up ? left : up, most = left < up ? up : left;
      const auto pivot = (3 * corner - up) - left;
      return pivot > least ? (most > pivot ? corner : least) : most;
    });
  }
}

}  // namespace

bool PngDecoder::open(Bytes file) {
  uint8_t* joined = compressed_.reserve(file.size);
  stream_ = {joined, 0};
  file.take(8);
  bool palette_read = false;
  palette_crc_ = 0;
  for (std::string_view last;;) {
    const uint32_t length = file.take32();
    Bytes content = file.take(size_t{4} + length);
    const uint32_t crc = file.take32();
    // The pixels have their stream's own checksum, which is the one that Pillow heeds.
    require(content.starts_with("IDAT") || checksums_match(crc32(content), crc));
    const std::string_view name = content.take(4).text();
    require(last.empty() == (name == "IHDR"));
    if (name == "IHDR") {
      const uint32_t width = content.take32(), height = content.take32();
      const int depth = content.take8(), type = content.take8();
      if (width - 1 >= kLongestSide || height - 1 >= kLongestSide || depth != 8 || type > 6)
        return false;
      if (!kChannelsOfType[type] || content.size != 3 || !content.starts_with("\0\0\0"))
        return false;
      size_ = {static_cast<int>(height), static_cast<int>(width)};
      channels_ = kChannelsOfType[type];
      has_palette_ = type == kPaletteType;
    } else if (name == "PLTE") {
      require(!palette_read && !stream_.size && length % 3 == 0 && length <= sizeof palette_);
      std::fill(std::copy_n(content.data, length, palette_), std::end(palette_), 0);
      palette_read = true;
      if (has_palette_) palette_crc_ = crc;
    } else if (name == "IDAT") {
      require(!stream_.size || last == name);
      std::copy_n(content.data, length, joined + stream_.size);
      stream_.size += length;
    } else if (name == "IEND") {
      std::fill_n(joined + stream_.size, kSlack, 0);
      return palette_read || !has_palette_;
    } else if (!is_harmless(name, content)) {
      return false;
    }
    last = name;
  }
}

Planes PngDecoder::decode(Rect region, Scratch& scratch) {
  const size_t stride = 1 + static_cast<size_t>(size_.width) * channels_;
  uint8_t* rows = inflate(stream_, stride * size_.height, scratch.temporary);
  for (int y = 0; y < size_.height; ++y) require(rows[y * stride] <= kPaeth);
  // Nothing below or to the right matters, nor above the last row that stands alone.
  int top = region.top;
  while (top > 0 && rows[top * stride] > kLeft) --top;
  const int count = region.right() * channels_;
  const Planes zeros = scratch.next({1, count}), colour = scratch.next(region.size());
  const Planes to = channels_ <= 2 && !has_palette_ ? colour.first_as_grey() : colour;
  const uint8_t* above = static_cast<uint8_t*>(std::memset(zeros.data[0], 0, count));
  for (int y = top; y < region.bottom(); ++y) {
    uint8_t* row = rows + y * stride + 1;
    vectorised([=] {
      if (channels_ == 1) unfilter<1>(row[-1], row, above, count);
      if (channels_ == 2) unfilter<2>(row[-1], row, above, count);
      if (channels_ == 3) unfilter<3>(row[-1], row, above, count);
      if (channels_ == 4) unfilter<4>(row[-1], row, above, count);
    });
    above = row;
    if (y < region.top) continue;
    const uint8_t* from = row + region.left * channels_;
    if (!has_palette_) {
      split_row(from, channels_, to, y - region.top);
      continue;
    }
    for (int c = 0; c < 3; ++c) {
      uint8_t* colours = to.row(c, y - region.top);
      for (int x = 0; x < to.width; ++x) colours[x] = palette_[3 * from[x] + c];
    }
  }
  return to;
}

}  // namespace hvd
