#include "codecs/libjpeg/region.h"

#include <csetjmp>
#include <cstdio>
// After cstdio, which it needs.
#include <jpeglib.h>

#include "cpu.h"

using namespace hvd;

namespace {

// The widest coded unit: enough that the edge of libjpeg's own crop never shows.
constexpr int kMargin = 32;

struct Decompressor {
  Decompressor() {
    info.err = jpeg_std_error(&errors);
    info.client_data = &failure;
    errors.error_exit = [](j_common_ptr info) {
      std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    };
    errors.emit_message = [](j_common_ptr info, int level) {
      if (level < 0) info->err->error_exit(info);  // a warning
    };
  }
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  jpeg_decompress_struct info{};
  jpeg_error_mgr errors;
  std::jmp_buf failure;
};

void split_row(const uint8_t* pixels, const Planes& to, int y) {
  vectorised(
      [pixels, red = to.row(0, y), green = to.row(1, y), blue = to.row(2, y), width = to.width] {
        HVD_INDEPENDENT
        for (int x = 0; x < width; ++x)
          red[x] = pixels[3 * x], green[x] = pixels[3 * x + 1], blue[x] = pixels[3 * x + 2];
      });
}

// libjpeg leaves this by longjmp, so nothing in it may need destroying.
void read_region(jpeg_decompress_struct& info, Bytes file, Size size, int reduction, Rect region,
                 uint8_t* row, const Planes& to) {
  jpeg_create_decompress(&info);
  jpeg_mem_src(&info, file.data, file.size);
  jpeg_read_header(&info, TRUE);
  info.out_color_space = JCS_RGB;
  info.scale_denom = info.scale_num * reduction;
  jpeg_calc_output_dimensions(&info);
  require(size == Size{static_cast<int>(info.output_height), static_cast<int>(info.output_width)});
  jpeg_start_decompress(&info);
  // Releases differ in how they smooth a progressive file that lacks its last scans.
  for (int component = 0; info.coef_bits && component < info.num_components; ++component) {
    for (const int missing_bits : info.coef_bits[component]) require(missing_bits == 0);
  }
  JDIMENSION left = std::max(region.left - kMargin, 0);
  JDIMENSION width = std::min(region.right() + kMargin, size.width) - left;
  jpeg_crop_scanline(&info, &left, &width);
  // A file of several scans has been read by now. Another is read to its end, to notice damage.
  const int bottom = jpeg_input_complete(&info) ? region.bottom() : size.height;
  for (int y = 0; y < bottom; ++y) {
    require(jpeg_read_scanlines(&info, &row, 1) == 1);
    if (y < region.top || y >= region.bottom()) continue;
    split_row(row + 3 * (region.left - left), to, y - region.top);
  }
  if (bottom == size.height) jpeg_finish_decompress(&info);
}

bool succeeds(Decompressor& decompressor, Bytes file, Size size, int reduction, Rect region,
              uint8_t* row, const Planes& to) {
  if (setjmp(decompressor.failure)) return false;
  read_region(decompressor.info, file, size, reduction, region, row, to);
  return true;
}

}  // namespace

bool hvd_decode_with_libjpeg(Bytes file, Size size, int reduction, Rect region, uint8_t* row,
                             const Planes* to) noexcept {
  try {
    Decompressor decompressor;
    return succeeds(decompressor, file, size, reduction, region, row, *to);
  } catch (const Irregular&) {
    return false;
  }
}
