#include "codecs/orientation.h"

#include <optional>

#include "ops/geometry.h"

namespace hvd {
namespace {

constexpr int kOrientationTag = 0x0112, kShort = 3;
constexpr uint64_t kTypeBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4};

// From stored to upright, in this order.
struct Turn {
  bool flip_columns, flip_rows, transpose;
};
constexpr Turn kTurns[9] = {{},        {0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0},
                            {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};

std::optional<int> from_exif(Bytes tiff) {
  const bool big = tiff.starts_with("MM\0*");
  require(big || tiff.starts_with("II*\0"));
  Bytes directory = tiff.after(tiff.after(4).take32(big));
  std::optional<int> found;
  for (int remaining = directory.take16(big); remaining; --remaining) {
    Bytes entry = directory.take(12);
    const int tag = entry.take16(big), type = entry.take16(big);
    const uint32_t count = entry.take32(big);
    require(type < static_cast<int>(std::size(kTypeBytes)));
    if (tag == kOrientationTag) {
      const int value = entry.take16(big);
      require(type == kShort && count == 1 && found.value_or(value) == value);
      found = value;
    } else if (const uint64_t bytes = count * kTypeBytes[type]; bytes > 4 && !found) {
      // Pillow reads no further than an entry that points outside.
      require(entry.take32(big) + bytes <= tiff.size);
    }
  }
  return found;
}

std::optional<int> from_xmp(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at; (at = xmp.find(kName)) != xmp.npos;) {
    xmp.remove_prefix(at + kName.size());
    const size_t digit = xmp.substr(0, 2) == "=\"" ? 2 : xmp.substr(0, 1) == ">" ? 1 : xmp.npos;
    if (digit < xmp.size() && '0' <= xmp[digit] && xmp[digit] <= '9') return xmp[digit] - '0';
  }
  return std::nullopt;
}

}  // namespace

int orientation_of(Bytes exif, Bytes xmp) {
  try {
    std::optional<int> found = exif.size ? from_exif(exif) : std::nullopt;
    // Pillow's releases differ in whether they heed XMP.
    if (!found && from_xmp(xmp.text()).value_or(1) != 1) return 0;
    return found && 1 <= *found && *found <= 8 ? *found : 1;
  } catch (const Irregular&) {
    return 0;
  }
}

Size upright_size(Size stored, int orientation) {
  return kTurns[orientation].transpose ? Size{stored.width, stored.height} : stored;
}

Rect stored_region(Rect region, Size stored, int orientation) {
  const Turn turn = kTurns[orientation];
  if (turn.transpose) region = {region.left, region.top, region.width, region.height};
  if (turn.flip_rows) region.top = stored.height - region.bottom();
  if (turn.flip_columns) region.left = stored.width - region.right();
  return region;
}

Planes turn_upright(Planes image, int orientation, Scratch& scratch) {
  const Turn turn = kTurns[orientation];
  if (turn.flip_columns) image = flip_columns(image, scratch);
  if (turn.flip_rows) image = flip_rows(image);
  return turn.transpose ? transpose(image, scratch) : image;
}

}  // namespace hvd
