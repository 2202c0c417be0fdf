#include "weft/serialization/cntk/geometry.h"

#include <algorithm>

#include "weft/graph/ops/checks.h"

namespace weft::cntk {

// A list that is too short repeats its last entry along the window.
int64_t Geometry::setting(std::string_view key, size_t axis, int64_t absent) const {
  const Item* item = attributes_.find(key);
  const Sizes values = item == nullptr ? Sizes() : item->integers();
  if (axis < values.size()) return values[axis];
  return axis < window_.size() && !values.empty() ? values.back() : absent;
}

lowering::WindowAxis Geometry::window(size_t axis) const {
  lowering::WindowAxis result = {.size = axis < window_.size() ? window_[axis] : 1,
                                 .stride = setting("strides", axis, 1),
                                 .dilation = setting("dilation", axis, 1)};
  result.span();
  if (pads_itself(axis)) return result;
  result.before = setting("lowerPad", axis, 0);
  result.after = setting("upperPad", axis, 0);
  return result;
}

Placement Geometry::place(size_t axis, const Dim& length) const {
  lowering::WindowAxis result = window(axis);
  const int64_t span = result.span();
  const int64_t stride = result.stride;
  const bool rounds_up = attributes_.flag_or("ceilOutDim", false);
  const Dim room = pads_itself(axis) ? length - 1 : length + result.before + result.after - span;
  if (is_negative(room)) fail("expected a window that fits an axis of size {}, but got one of {}", length, span);
  const Dim count = (rounds_up ? room + (stride - 1) : room) / stride + 1;
  if (pads_itself(axis)) {
    // The windows' centres are centred on the axis. Half of what they leave rounds towards zero.
    const Dim spare = length - 1 - (count - 1) * stride;
    result.before = (span - 1) / 2 - (stride <= 2 ? 0 : (rounds_up ? spare + 1 : spare) / 2);
    result.after = span - 1 - result.before;
  }
  const bool is_settled = !rounds_up && !length.known() && result.before.known();
  return {is_settled ? result : lowering::with_position_count(result, length, count), count};
}

Sizes kernel_window(const Samples& kernel, size_t rank) {
  if (kernel.has_rows || kernel.rank() < rank || rank == 0) {
    fail("expected a kernel with no dynamic axis and a rank of {} or more, but got {}", std::max<size_t>(rank, 1),
         kernel.data.type());
  }
  Sizes window;
  for (size_t axis = 0; axis < rank; ++axis) window.push_back(kernel.data.dims().rbegin()[axis].value());
  return window;
}

}  // namespace weft::cntk
