#pragma once

// JPEG and PNG, from bytes.

#include <cstdint>
#include <string_view>

#include "weft/tensor/tensor.h"

namespace weft {

inline constexpr int64_t max_image_pixels = int64_t{1} << 28;

struct DecodeOptions {
  int64_t channels = 3;  // 1 for grey, 3 for RGB, or 4 for RGBA. Fewer than 4 drop any transparency.
  // If not 0, a JPEG may come at a half, a quarter or an eighth of its size, which is much faster, as long as both its
  // sides stay this long.
  int64_t least_side = 0;
  bool over_white = false;  // Whether transparency that is dropped shows white, or else the colour stored under it.
};

// uint8 [height, width, channels], turned upright as its EXIF orientation says. Colour profiles and gamma are not
// applied. Another format, a cut or damaged file, and more than `max_image_pixels` are errors.
Tensor decode_image(std::string_view bytes, const DecodeOptions& options = {});

}  // namespace weft
