#include "weft/graph/ops/window.h"

#include <algorithm>
#include <limits>

#include "weft/graph/ops/checks.h"

namespace weft {
namespace {

// Keeps the kernels' index arithmetic from overflowing.
constexpr int64_t greatest_entry = std::numeric_limits<int32_t>::max();

Integers read(const Attributes& attributes, std::string_view name, size_t count, int64_t least) {
  const Integers& entries = attributes.integers(name);
  if (entries.size() != count) fail("expected {} {}, but got {}", count, name, entries);
  if (std::ranges::any_of(entries, [&](int64_t entry) { return entry < least || entry > greatest_entry; })) {
    fail("expected the window's {} to be {} to {}, but got {}", name, least, greatest_entry, entries);
  }
  return entries;
}

}  // namespace

Window Window::from(const Attributes& attributes) {
  const size_t count = attributes.integers("sizes").size();
  return {read(attributes, "sizes", count, 1), read(attributes, "strides", count, 1),
          read(attributes, "dilations", count, 1), read(attributes, "pads_before", count, 0),
          read(attributes, "pads_after", count, 0)};
}

Attributes Window::attributes() const {
  return {{"sizes", sizes},
          {"strides", strides},
          {"dilations", dilations},
          {"pads_before", pads_before},
          {"pads_after", pads_after}};
}

size_t spatial_rank(const Type& x) {
  const size_t rank = x.dims.size();
  if (rank < 3 || rank > 5) fail("expected a batch axis, a channel axis and 1 to 3 spatial axes, but got {}", x);
  if (!is_floating(x.dtype)) fail("expected floating-point numbers, but got {}", x);
  return rank - 2;
}

Integers expand(const PerAxis& option, size_t count, std::string_view name) {
  Integers entries = option.values;
  if (entries.size() == 1) entries.resize(count, option.values[0]);
  if (entries.size() == count) return entries;
  reject("expected `{}` to have one entry, or one for each of {} spatial axes, but got {}", name, count, entries);
}

Dim span_of(const Window& window, size_t axis) { return (Dim(window.sizes[axis]) - 1) * window.dilations[axis] + 1; }

Dims slide(const Window& window, const Type& x, const Dim& channels) {
  const size_t count = spatial_rank(x);
  if (window.sizes.size() != count) fail("expected a window over {} axes, but got {}", count, window.sizes);
  Dims dims = {x.dims[0]};
  for (size_t axis = 0; axis < count; ++axis) {
    const Dim padded = x.dims[axis + 1] + window.pads_before[axis] + window.pads_after[axis];
    const Dim span = span_of(window, axis);
    if (is_negative(padded - span)) {
      fail("expected spatial axis {} to hold a window of {}, but got {} with padding", axis, span, padded);
    }
    dims.push_back((padded - span) / window.strides[axis] + 1);
  }
  dims.push_back(channels);
  return dims;
}

}  // namespace weft
