#include "io/source.h"

#include "io/cache.h"
#include "ops/geometry.h"
#include "codecs/orientation.h"

namespace hvd {

bool Source::open(const FileList& files, int64_t slot) {
  find_path(files, slot, path_);
  key_ = key_of(path_, files.exif);
  if (files.cache && key_) {
    if (const std::optional<Planes> found = Cache(files).find(*key_)) {
      kind_ = Kind::kCached;
      cached_ = *found;
      size_ = cached_.size();
      return true;
    }
  }
  const auto is_ours = [](Bytes start) { return is_jpeg(start) || is_png(start); };
  if (!open(read_file(path_, is_ours, content_), files.exif)) return false;
  files_ = &files;
  return size_.area() <= static_cast<size_t>(files.max_pixels);
}

bool Source::open(Bytes file, bool exif) {
  files_ = nullptr;
  bytes_ = file;
  if (is_png(file)) {
    if (!png_.open(file)) return false;
    kind_ = Kind::kPng;
    size_ = png_.size();
    return true;
  }
  if (!is_jpeg(file)) return false;
  header_ = read_jpeg_header(file);
  orientation_ = exif ? header_.orientation : 1;
  kind_ = header_.is_common ? Kind::kCommonJpeg : Kind::kOtherJpeg;
  size_ = upright_size(header_.size, orientation_);
  const bool is_grey_or_colour = header_.component_count == 1 || header_.component_count == 3;
  return orientation_ && (header_.is_common || (decode_with_libjpeg && is_grey_or_colour));
}

void Source::open(const GivenPixels& pixels) {
  files_ = nullptr;
  kind_ = Kind::kGiven;
  size_ = {static_cast<int>(pixels.shape.height), static_cast<int>(pixels.shape.width)};
  bytes_ = {pixels.data, 3 * size_.area()};
}

Planes Source::read(Rect region) {
  if (kind_ == Kind::kCached) return cached_.crop(region);
  if (!files_ || !files_->cache || !key_) return decode(region);
  const Cache cache(*files_);
  if (!cache.would_add(*key_, size_)) return decode(region);
  const Planes whole = decode(Rect::all(size_));
  if (key_of(path_, files_->exif) == key_) cache.add(*key_, whole, scratch_.temporary);
  return whole.crop(region);
}

Planes Source::decode(Rect region) {
  if (kind_ == Kind::kPng) return png_.decode(region, scratch_);
  if (kind_ == Kind::kGiven) {
    const Planes to = scratch_.next(region.size());
    for (int y = 0; y < to.height; ++y) {
      split_row(bytes_.data + 3 * (static_cast<size_t>(region.top + y) * size_.width + region.left),
                3, to, y);
    }
    return to;
  }
  region = stored_region(region, header_.size, orientation_);
  if (kind_ == Kind::kCommonJpeg)
    return turn_upright(jpeg_.decode(header_, region), orientation_, scratch_);
  const Planes stored = scratch_.next(region.size());
  uint8_t* row = scratch_.temporary.reserve(3 * header_.size.width);
  require(decode_with_libjpeg(bytes_, header_.size, region, row, &stored));
  return turn_upright(stored, orientation_, scratch_);
}

}  // namespace hvd
