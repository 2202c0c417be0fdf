#pragma once

// Convolutions of floats over 1 to 3 spatial axes. As in PyTorch, `x` is [batch, channels, spatial...] and the window
// is not flipped. The result is [batch, out, spatial...]. Channels that do not fit the weight and the groups, and a
// window longer than the padded axis, are errors. A symbolic axis that is short by at most a stride gives no elements.

#include <cstdint>

#include "weft/graph/ops/per_axis.h"
#include "weft/graph/variable.h"

namespace weft {

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;    // Zeros on both sides of `x`. A transposed convolution cuts as much from its result.
  PerAxis padding_after;  // If set, `padding` is for the start of each axis and this for its end.
  PerAxis dilation = 1;
  int64_t groups = 1;
  PerAxis output_padding = 0;  // Transposed only: lengthens each axis at its end, by less than the stride.
};

// `weight` is [out, in / groups, window...]. `bias` is [out], or a null Variable for none.
Variable conv(const Variable& x, const Variable& weight, const ConvOptions& options = {},
              Location location = Location::current());
Variable conv(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options = {},
              Location location = Location::current());

// The gradient of `conv` with respect to its input. `weight` is [in, out / groups, window...].
Variable conv_transpose(const Variable& x, const Variable& weight, const ConvOptions& options = {},
                        Location location = Location::current());
Variable conv_transpose(const Variable& x, const Variable& weight, const Variable& bias,
                        const ConvOptions& options = {}, Location location = Location::current());

}  // namespace weft
