#include "io/source.h"

#include "codecs/orientation.h"
#include "io/cache.h"
#include "ops/geometry.h"

namespace hvd {
namespace {

bool is_flat(const Planes& image) {
  for (int c = 0; c < image.distinct_planes(); ++c) {
    const auto differs = [first = *image.data[c]](uint8_t value) { return value != first; };
    for (int y = 0; y < image.height; ++y) {
      if (std::any_of(image.row(c, y), image.row(c, y) + image.width, differs)) return false;
    }
  }
  return true;
}

}  // namespace

const std::optional<FileKey>& Source::find(const Inputs& inputs, int64_t slot) {
  inputs_ = &inputs;
  slot_ = slot;
  place_.point_at(inputs, slot);
  return key_ = place_.key();
}

bool Source::open() {
  if (inputs_->channels) {
    kind_ = Kind::kDecoded;
    size_ = {static_cast<int>(inputs_->shape.height), static_cast<int>(inputs_->shape.width)};
    return true;
  }
  if (inputs_->cache && key_) {
    if (const std::optional<Planes> found = Cache(*inputs_).find(*key_)) {
      kind_ = Kind::kCached;
      cached_ = *found;
      size_ = cached_.size();
      return true;
    }
  }
  bytes_ = place_.read([](Bytes start) { return is_jpeg(start) || is_png(start); }, content_);
  return is_png(bytes_) ? open_png() : is_jpeg(bytes_) && open_jpeg();
}

bool Source::admit(Size stored) {
  const int times =
      inputs_->reduce_to ? std::min(stored.height, stored.width) / inputs_->reduce_to : 0;
  reduction_ = times >= 8 ? 8 : times >= 4 ? 4 : times >= 2 ? 2 : 1;
  return stored.area() <= static_cast<size_t>(inputs_->max_pixels);
}

bool Source::open_png() {
  if (!png_.open(bytes_) || !admit(png_.size()) || reduction_ > 1) return false;
  kind_ = Kind::kPng;
  size_ = png_.size();
  if (!inputs_->is_mask) return !png_.has_alpha() || inputs_->alpha != Alpha::kRefuse;
  png_.ignore_palette();
  return png_.has_one_channel() && (inputs_->palette < 0 || inputs_->palette == png_.palette_crc());
}

bool Source::open_jpeg() {
  header_ = read_jpeg_header(bytes_);
  orientation_ = inputs_->turning == Turning::kIgnore ? 1 : header_.orientation;
  if (inputs_->is_mask || (inputs_->turning == Turning::kRefuse && orientation_ != 1)) return false;
  kind_ = header_.is_common ? Kind::kCommonJpeg : Kind::kOtherJpeg;
  if (!admit(header_.size)) return false;
  size_ = upright_size(reduced(header_.size, reduction_), orientation_);
  const bool is_grey_or_colour = header_.component_count == 1 || header_.component_count == 3;
  return orientation_ && (header_.is_common || (decode_with_libjpeg && is_grey_or_colour));
}

Planes Source::read(Rect region) {
  if (kind_ == Kind::kCached) return cached_.crop(region);
  if (kind_ == Kind::kDecoded) return copy_decoded(region);
  if (!inputs_->cache || !key_) return decode(region);
  const Cache cache(*inputs_);
  if (!cache.would_add(*key_, size_)) return decode(region);
  const Planes whole = decode(Rect::all(size_));
  if (place_.key() == key_) cache.add(*key_, whole, scratch_.temporary);
  return whole.crop(region);
}

Planes Source::copy_decoded(Rect region) {
  const auto* pixels = reinterpret_cast<const uint8_t*>(inputs_->starts[slot_]);
  const Planes colour = scratch_.next(region.size());
  const Planes to = inputs_->channels == 1 ? colour.first_as_grey() : colour;
  for (int y = 0; y < to.height; ++y) {
    const size_t first = static_cast<size_t>(region.top + y) * size_.width + region.left;
    if (!inputs_->planar) {
      split_row(pixels + first * inputs_->channels, inputs_->channels, to, y);
      continue;
    }
    for (int c = 0; c < inputs_->channels; ++c)
      std::memcpy(to.row(c, y), pixels + c * size_.area() + first, to.width);
  }
  return to;
}

Planes Source::decode(Rect region) {
  if (kind_ == Kind::kPng) {
    const Planes colour = png_.decode(region, scratch_);
    require(!(png_.has_alpha() && inputs_->alpha == Alpha::kUnlessFlat && is_flat(colour)));
    return colour;
  }
  const Size whole = reduced(header_.size, reduction_);
  region = stored_region(region, whole, orientation_);
  if (kind_ == Kind::kCommonJpeg)
    return turn_upright(jpeg_.decode(header_, reduction_, region), orientation_, scratch_);
  const Planes stored = scratch_.next(region.size());
  uint8_t* row = scratch_.temporary.reserve(3 * whole.width);
  require(decode_with_libjpeg(bytes_, whole, reduction_, region, row, &stored));
  return turn_upright(stored, orientation_, scratch_);
}

}  // namespace hvd
