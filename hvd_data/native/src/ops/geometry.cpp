#include "ops/geometry.h"

#include "codecs/bytes.h"
#include "cpu.h"

namespace hvd {
namespace {

template <int kChannels>
void split(const uint8_t* pixels, const Planes& to, int y) {
  constexpr int kStep = kChannels >= 3;
  vectorised(
      [pixels, red = to.row(0, y), green = to.row(1, y), blue = to.row(2, y), width = to.width] {
        HVD_INDEPENDENT
        for (int x = 0; x < width; ++x) {
          if constexpr (kChannels == 4) {  // as words, since byte by byte it would not vectorise
            const uint32_t pixel = load<uint32_t>(pixels + 4 * x);
            red[x] = pixel, green[x] = pixel >> 8, blue[x] = pixel >> 16;
            continue;
          }
          red[x] = pixels[kChannels * x];
          green[x] = pixels[kChannels * x + kStep];
          blue[x] = pixels[kChannels * x + 2 * kStep];
        }
      });
}

// 8 x 8 bytes, by swapping the off-diagonal quarters of ever smaller squares.
void transpose_tile(const uint8_t* from, ptrdiff_t from_stride, uint8_t* to, ptrdiff_t to_stride) {
  uint64_t rows[8];
  for (int y = 0; y < 8; ++y) std::memcpy(&rows[y], from + y * from_stride, 8);
  const auto swap_quarters = [&rows](int side, uint64_t left_halves) {
    for (int y = 0; y < 8; ++y) {
      if (y & side) continue;
      const uint64_t change = ((rows[y] >> 8 * side) ^ rows[y + side]) & left_halves;
      rows[y] ^= change << 8 * side;
      rows[y + side] ^= change;
    }
  };
  swap_quarters(4, 0x00000000FFFFFFFF);
  swap_quarters(2, 0x0000FFFF0000FFFF);
  swap_quarters(1, 0x00FF00FF00FF00FF);
  for (int y = 0; y < 8; ++y) std::memcpy(to + y * to_stride, &rows[y], 8);
}

}  // namespace

Planes flip_rows(const Planes& image) {
  Planes flipped = image;
  for (int c = 0; c < 3; ++c) flipped.data[c] = image.row(c, image.height - 1);
  flipped.stride = -image.stride;
  return flipped;
}

Planes flip_columns(const Planes& image, Scratch& scratch) {
  const Planes to = scratch.next_like(image, image.size());
  vectorised([image, to] {
    for (int c = 0; c < to.distinct_planes(); ++c) {
      for (int y = 0; y < to.height; ++y) {
        const uint8_t* last = image.row(c, y) + to.width - 1;
        uint8_t* row = to.row(c, y);
        HVD_INDEPENDENT
        for (int x = 0; x < to.width; ++x) row[x] = last[-x];
      }
    }
  });
  return to;
}

void transpose_into(Planes image, Planes to) {
  const int tiled_height = image.height / 8 * 8, tiled_width = image.width / 8 * 8;
  for (int c = 0; c < to.distinct_planes(); ++c) {
    for (int y = 0; y < tiled_height; y += 8) {
      for (int x = 0; x < tiled_width; x += 8) {
        transpose_tile(image.row(c, y) + x, image.stride, to.row(c, x) + y, to.stride);
      }
    }
    for (int y = 0; y < image.height; ++y) {
      for (int x = y < tiled_height ? tiled_width : 0; x < image.width; ++x)
        to.row(c, x)[y] = image.row(c, y)[x];
    }
  }
}

Planes transpose(const Planes& image, Scratch& scratch) {
  const Planes to = scratch.next_like(image, {image.width, image.height});
  transpose_into(image, to);
  return to;
}

Planes pad(const Planes& image, Rect window, const Border& border, Scratch& scratch) {
  const Padding mode = border.mode;
  const Planes to = scratch.next(window.size());
  const int first_inside = std::clamp(-window.left, 0, to.width);
  const int end_inside = std::clamp(image.width - window.left, 0, to.width);
  for (int c = 0; c < 3; ++c) {
    for (int y = 0; y < to.height; ++y) {
      uint8_t* row = to.row(c, y);
      const int source_y = padded_source(window.top + y, image.height, mode);
      if (source_y < 0 || mode == Padding::kConstant) std::memset(row, border.fill[c], to.width);
      if (source_y < 0) continue;
      const uint8_t* from = image.row(c, source_y);
      if (first_inside < end_inside) {
        std::memcpy(row + first_inside, from + (window.left + first_inside),
                    end_inside - first_inside);
      }
      if (mode == Padding::kConstant) continue;
      const auto extend = [&](int x) {
        row[x] = from[padded_source(window.left + x, image.width, mode)];
      };
      for (int x = 0; x < first_inside; ++x) extend(x);
      for (int x = end_inside; x < to.width; ++x) extend(x);
    }
  }
  return to;
}

void split_row(const uint8_t* pixels, int channels, const Planes& to, int y) {
  constexpr decltype(&split<1>) kSplitters[] = {split<1>, split<2>, split<3>, split<4>};
  kSplitters[channels - 1](pixels, to, y);
}

}  // namespace hvd
