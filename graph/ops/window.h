#pragma once

// Internal: what convolution and pooling share.

#include <cstddef>
#include <string_view>

#include "weft/graph/ops/per_axis.h"
#include "weft/graph/primitives.h"

namespace weft {

// The count of spatial axes of an activation, which must be 1 to 3.
size_t spatial_rank(const Type& x);

// An entry for each of `count` axes.
Integers expand(const PerAxis& option, size_t count, std::string_view name);

// From ConvOptions or PoolOptions. `stride` stands in if theirs is not set.
template <class Options>
Window make_window(const Integers& sizes, const Options& options, const PerAxis& stride) {
  auto pick = [&](const PerAxis& option, const PerAxis& fallback, std::string_view name) {
    return expand(option.values.empty() ? fallback : option, sizes.size(), name);
  };
  const Integers pads = pick(options.padding, 0, "padding");
  return {sizes, pick(options.stride, stride, "stride"), pick(options.dilation, 1, "dilation"), pads,
          pick(options.padding_after, pads, "padding_after")};
}

// From the first element of a dilated window to its last.
Dim span_of(const Window& window, size_t axis);

// The sizes of the result of sliding `window` over the channels-last `x`.
Dims slide(const Window& window, const Type& x, const Dim& channels);

}  // namespace weft
