#include "weft/kernels/cpu/depthwise_lines.h"

#include <algorithm>
#include <utility>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/kernel_table.h"

namespace weft::cpu {
namespace {

// The indices below `count` for which `start + index * step` is in [0, size).
Range inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = std::min(ceil_div(std::max<int64_t>(-start, 0), step), count);
  return {begin, std::clamp(ceil_div(std::max<int64_t>(size - start, 0), step), begin, count)};
}

}  // namespace

DepthwiseLines::DepthwiseLines(const Attributes& attributes, const Shape& x, const Shape& y)
    : channels(x.back()), x_elements(element_count(Shape(x.begin() + 1, x.end()))) {
  const Window whole = Window::from(attributes);
  const size_t last = whole.sizes.size() - 1;
  x_length = x[1 + last];
  length = y[1 + last];
  window = whole.sizes[last];
  stride = whole.strides[last];
  dilation = whole.dilations[last];
  padding = whole.pads_before[last];
  inner = inside(-padding, stride, length, x_length - (window - 1) * dilation);

  const Strides x_strides = dense_strides(x);
  const Strides weight_strides = dense_strides(whole.sizes);
  rows = {{Stretch{}}};
  for (size_t axis = 0; axis < last; ++axis) {
    std::vector<std::vector<Stretch>> longer;
    for (const std::vector<Stretch>& outer : rows) {
      for (int64_t position = 0; position < y[1 + axis]; ++position) {
        const int64_t start = position * whole.strides[axis] - whole.pads_before[axis];
        const Range places = inside(start, whole.dilations[axis], whole.sizes[axis], x[1 + axis]);
        std::vector<Stretch>& own = longer.emplace_back();
        for (const Stretch& row : outer) {
          for (int64_t place = places.begin; place < places.end; ++place) {
            own.push_back({row.a + (start + place * whole.dilations[axis]) * x_strides[1 + axis],
                           row.b + place * weight_strides[axis] * channels});
          }
        }
      }
    }
    rows = std::move(longer);
  }
}

Range DepthwiseLines::places_of(int64_t pixel) const { return inside(source_of(pixel), dilation, window, x_length); }

Range DepthwiseLines::pixels_of(int64_t place) const {
  return inside(place * dilation - padding, stride, length, x_length);
}

}  // namespace weft::cpu
