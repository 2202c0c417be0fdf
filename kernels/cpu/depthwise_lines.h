#pragma once

// Internal: what each pixel of a depthwise convolution reads. A line is the pixels along the last spatial axis.

#include <cstdint>
#include <span>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/tensor/shape.h"

namespace weft::cpu {

struct DepthwiseLines {
  DepthwiseLines(const Attributes& attributes, const Shape& x, const Shape& y);

  // Where a pixel's window starts along its line of x, which may be in the padding.
  int64_t source_of(int64_t pixel) const { return pixel * stride - padding; }
  // The places of that window that are not in the padding.
  Range places_of(int64_t pixel) const;
  // The pixels whose window has that place outside the padding.
  Range pixels_of(int64_t place) const;

  int64_t channels = 0;
  int64_t x_elements = 0;  // Of one image.

  // Along a line.
  int64_t x_length = 0;
  int64_t length = 0;
  int64_t window = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t padding = 0;
  Range inner;  // The pixels that see no padding.

  // For each line of an image, the rows of its windows that are not in the padding: their starts in x and in the
  // weight.
  std::vector<std::vector<Stretch>> rows;
};

// One line's arguments. The weight is [places, channels].
struct DepthwiseLine {
  const float* x = nullptr;  // The image.
  const float* weight = nullptr;
  float* y = nullptr;
  std::span<const Stretch> rows;
  Epilogue<float> epilogue;
};

void convolve_depthwise(const DepthwiseLines& lines, const DepthwiseLine& line, Range pixels);

}  // namespace weft::cpu
