#pragma once

// Internal: resampling, one axis at a time, and trading channels for pixels.

#include <cstdint>
#include <functional>

#include "weft/graph/variable.h"

namespace weft::lowering {

// Each element `count` times in a row: enlarging by the nearest neighbour, and NumPy's `repeat`.
Variable repeat_elements(const Variable& x, int64_t axis, const Dim& count);

// Linear interpolation to `size` elements. The ends that line up are the centres of the outer elements with
// `aligns_corners`, and else their edges.
Variable resize_linear(const Variable& x, int64_t axis, const Dim& size, bool aligns_corners);

// The weight of an element at a distance, which is never negative, from the position that is sampled.
struct Filter {
  Dim radius = 1;  // The weight is 0 from here on.
  std::function<Variable(const Variable& distance)> weight;
};

Filter linear_filter();
// Keys' cubic convolution, whose slope at the distance 1 is `a`.
Filter cubic_filter(double a);

struct InterpolationOptions {
  bool skips_outside = false;  // Whether elements beyond the ends have no weight, or repeat the ends.
  bool normalizes = false;     // Whether the weights are scaled to add up to 1.
};

// The floats `x` at the fractional `positions` [count] of `axis`.
Variable interpolate(const Variable& x, int64_t axis, const Variable& positions, const Filter& filter,
                     const InterpolationOptions& options = {});

// How the channels of the deep form are ordered.
enum class DepthOrder : uint8_t {
  blocks_first,    // [block row, block column, channel]: TensorFlow's, MXNet's, and ONNX's DCR.
  channels_first,  // [channel, block row, block column]: PyTorch's, and ONNX's CRD.
};

// [batch, channels * block^2, height, width] to [batch, channels, height * block, width * block], and back.
Variable depth_to_space(const Variable& x, int64_t block, DepthOrder order = DepthOrder::blocks_first);
Variable space_to_depth(const Variable& x, int64_t block, DepthOrder order = DepthOrder::blocks_first);

}  // namespace weft::lowering
