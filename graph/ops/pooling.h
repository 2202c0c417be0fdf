#pragma once

// Pooling of floats over 1 to 3 spatial axes. `x` is [batch, channels, spatial...], and so is the result. A window
// longer than the padded axis is an error, but a symbolic axis that is short by at most a stride gives no elements.

#include "weft/graph/ops/per_axis.h"
#include "weft/graph/variable.h"

namespace weft {

struct PoolOptions {
  PerAxis stride;         // By default the window's size.
  PerAxis padding = 0;    // On both sides, and less than the window's span.
  PerAxis padding_after;  // If set, `padding` is for the start of each axis and this for its end.
  PerAxis dilation = 1;
  bool count_padding = true;  // Whether an average counts padding as zeros, as PyTorch's does, or leaves it out.
};

// The first NaN of each window, or else its first greatest element, which alone gets the gradient.
Variable max_pool(const Variable& x, const PerAxis& window, const PoolOptions& options = {},
                  Location location = Location::current());
// The mean of each window.
Variable average_pool(const Variable& x, const PerAxis& window, const PoolOptions& options = {},
                      Location location = Location::current());

// Over all the spatial axes, giving [batch, channels].
Variable global_max_pool(const Operand& x);
Variable global_average_pool(const Operand& x);

}  // namespace weft
