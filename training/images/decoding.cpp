#include "weft/training/images/decoding.h"

#include <libexif/exif-data.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <string>

// These two need <cstdio> first, and each other in this order.
#include <jpeglib.h>

#include <jerror.h>

#include "weft/tensor/text.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view exif_mark = "Exif\0\0"sv;
// Each scan of a progressive JPEG costs a pass over the image, however short it is.
constexpr int max_scans = 500;

struct Decoded {
  Tensor pixels;  // [height, width, 1, 3 or 4]
  std::string exif;
};

// Both libraries report an error by a long jump, which runs no destructors. So `steps` may not own anything.
class Trap {
 public:
  template <class Steps>
  void run(std::string_view format, const Steps& steps) {
    if (setjmp(place_) != 0) fail("the {} is damaged or cut short: {}", format, cause_.data());
    steps();
  }

  [[noreturn]] void spring(const char* cause) {
    std::snprintf(cause_.data(), cause_.size(), "%s", cause);
    std::longjmp(place_, 1);
  }

 private:
  std::jmp_buf place_{};
  std::array<char, JMSG_LENGTH_MAX> cause_{};
};

void check_size(int64_t height, int64_t width) {
  if (height * width > max_image_pixels)
    fail("its {} by {} pixels are over the limit of {}", width, height, max_image_pixels);
}

uint8_t* row_of(const Tensor& pixels, int64_t row) { return pixels.data<uint8_t>() + row * pixels.strides()[0]; }

[[noreturn]] void on_jpeg_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> cause{};
  codec->err->format_message(codec, cause.data());
  static_cast<Trap*>(codec->client_data)->spring(cause.data());
}

// After these warnings libjpeg would make pixels up. The others are about files that decode in full.
void on_jpeg_message(j_common_ptr codec, int level) {
  constexpr std::array<int, 4> losses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};
  if (level < 0 && std::ranges::count(losses, codec->err->msg_code) > 0) on_jpeg_error(codec);
}

void on_jpeg_progress(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= max_scans) return;
  static_cast<Trap*>(codec->client_data)->spring("it has too many scans");
}

// The inks of a JPEG are stored inverted.
Tensor from_cmyk(const Tensor& inks) {
  Tensor pixels = Tensor::empty(u8, {inks.shape()[0], inks.shape()[1], 3});
  const auto* from = inks.data<const uint8_t>();
  auto* to = pixels.data<uint8_t>();
  for (const uint8_t* end = from + inks.size(); from != end; from += 4) {
    for (int channel = 0; channel < 3; ++channel) *to++ = static_cast<uint8_t>((from[channel] * from[3] + 127) / 255);
  }
  return pixels;
}

Decoded decode_jpeg(std::string_view bytes, int64_t least_side) {
  Trap trap;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress = {.progress_monitor = on_jpeg_progress};
  jpeg_decompress_struct codec = {.err = jpeg_std_error(&errors), .client_data = &trap};
  errors.error_exit = on_jpeg_error;
  errors.emit_message = on_jpeg_message;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&codec, jpeg_destroy_decompress);
  trap.run("JPEG", [&] {
    jpeg_create_decompress(&codec);
    codec.progress = &progress;
    jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&codec, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&codec, TRUE);
  });
  check_size(codec.image_height, codec.image_width);
  Decoded decoded;
  for (jpeg_saved_marker_ptr marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (decoded.exif.empty() && contents.starts_with(exif_mark)) decoded.exif = contents;
  }
  const int64_t side = std::min(codec.image_height, codec.image_width);
  codec.scale_num = codec.scale_denom = 1;
  while (least_side > 0 && codec.scale_denom < 8 && side / (2 * codec.scale_denom) >= least_side)
    codec.scale_denom *= 2;
  trap.run("JPEG", [&] { jpeg_start_decompress(&codec); });
  if (codec.out_color_space == JCS_UNKNOWN) fail("a JPEG of {} channels has no colours", codec.output_components);
  decoded.pixels = Tensor::empty(u8, {codec.output_height, codec.output_width, codec.output_components});
  trap.run("JPEG", [&] {
    while (codec.output_scanline < codec.output_height) {
      JSAMPROW row = row_of(decoded.pixels, codec.output_scanline);
      jpeg_read_scanlines(&codec, &row, 1);
    }
  });
  if (codec.out_color_space == JCS_CMYK) decoded.pixels = from_cmyk(decoded.pixels);
  return decoded;
}

struct PngCodec {
  explicit PngCodec(Trap& trap)
      : png(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, &trap,
            [](png_structp self, const char* cause) { static_cast<Trap*>(png_get_error_ptr(self))->spring(cause); },
            [](png_structp /*self*/, const char* /*warning*/) {})),
        info(png_create_info_struct(png)) {}
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;
  ~PngCodec() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;
};

void read_png_bytes(png_structp png, png_bytep target, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "it ends early");
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
}

Decoded decode_png(std::string_view bytes) {
  Trap trap;
  const PngCodec codec(trap);
  png_structp png = codec.png;
  png_infop info = codec.info;
  if (info == nullptr) fail("there is no memory to decode a PNG");
  trap.run("PNG", [&] {
    png_set_read_fn(png, &bytes, read_png_bytes);
    png_read_info(png, info);
  });
  const int64_t height = png_get_image_height(png, info);
  check_size(height, png_get_image_width(png, info));
  int passes = 1;
  trap.run("PNG", [&] {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Decoded decoded = {Tensor::empty(u8, {height, png_get_image_width(png, info), png_get_channels(png, info)})};
  trap.run("PNG", [&] {
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png, row_of(decoded.pixels, row % height), nullptr);
    png_read_end(png, info);
  });
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) decoded.exif.assign(exif_mark).append(exif, exif + size);
  return decoded;
}

Tensor with_channels(const Tensor& pixels, int64_t channels) {
  const int64_t stored = pixels.shape()[2];
  if (stored == channels) return pixels;
  Tensor result = Tensor::empty(u8, {pixels.shape()[0], pixels.shape()[1], channels});
  const auto* from = pixels.data<const uint8_t>();
  auto* to = result.data<uint8_t>();
  for (const uint8_t* end = from + pixels.size(); from != end; from += stored) {
    if (channels == 1) {
      // The luma of ITU-R 601, in 65,536ths.
      *to++ = static_cast<uint8_t>((from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 32768) >> 16);
      continue;
    }
    for (int64_t channel = 0; channel < 3; ++channel) *to++ = from[stored == 1 ? 0 : channel];
    if (channels == 4) *to++ = UINT8_MAX;
  }
  return result;
}

void lay_over_white(const Tensor& pixels) {
  auto* pixel = pixels.data<uint8_t>();
  for (const uint8_t* end = pixel + pixels.size(); pixel != end; pixel += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      pixel[channel] = static_cast<uint8_t>(255 - ((255 - pixel[channel]) * pixel[3] + 127) / 255);
    }
  }
}

int orientation_of(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

// Orientations 2 to 4 mirror the columns, both axes or the rows; 5 to 8 do as 1 to 4 after swapping the axes.
Tensor upright(const Tensor& pixels, int orientation) {
  if (orientation < 2 || orientation > 8) return pixels;
  Layout view = (orientation > 4 ? pixels.transpose({1, 0, 2}) : pixels).layout();
  const int mirroring = (orientation - 1) % 4;
  const auto* corner = pixels.data<const uint8_t>();
  for (const size_t axis : {0, 1}) {
    if (mirroring != 2 && mirroring != (axis == 0 ? 3 : 1)) continue;
    corner += (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  return Tensor::wrap(corner, view, {}, true).clone();
}

}  // namespace

Tensor decode_image(std::string_view bytes, const DecodeOptions& options) {
  if (options.channels != 1 && options.channels != 3 && options.channels != 4) {
    fail("an image has 1, 3 or 4 channels, not {}", options.channels);
  }
  const bool is_jpeg = bytes.starts_with("\xFF\xD8");
  if (!is_jpeg && !bytes.starts_with("\x89PNG")) fail("it is {}", bytes.empty() ? "empty" : "neither a JPEG nor a PNG");
  const auto [pixels, exif] = is_jpeg ? decode_jpeg(bytes, options.least_side) : decode_png(bytes);
  if (options.over_white && options.channels < 4 && pixels.shape()[2] == 4) lay_over_white(pixels);
  return upright(with_channels(pixels, options.channels), orientation_of(exif));
}

}  // namespace weft
