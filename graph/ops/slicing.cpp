// The operators of views.h that cut and join: slice, split and concat.

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/views.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

constexpr int64_t max_parts = int64_t{1} << 20;

// `count` positions of an axis, `step` apart.
struct Range {
  Dim start;
  Dim count;
  int64_t step = 1;

  Dim last() const { return start + (count - 1) * step; }
};

Range range_of(const Node& slice, size_t axis) {
  const Attributes& attributes = slice.attributes;
  return {attributes.dims("starts")[axis], attributes.dims()[axis], attributes.integers("steps")[axis]};
}

Type resized(Type type, size_t axis, const Dim& size) {
  type.dims[axis] = size;
  return type;
}

Variable slice_along(const Variable& x, size_t axis, const Range& range) {
  if (range.step == 1 && range.start == 0 && range.count == x.dims()[axis]) return x;
  Dims starts(x.rank(), 0);
  Integers steps(x.rank(), 1);
  starts[axis] = range.start;
  steps[axis] = range.step;
  const Dims dims = resized(x.type(), axis, range.count).dims;
  return apply(op::slice, {x}, {{"starts", starts}, {"steps", steps}, {"dims", dims}});
}

Types infer_slice(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  const Dims& starts = node.attributes.dims("starts");
  const Integers& steps = node.attributes.integers("steps");
  const Dims& dims = node.attributes.dims();
  if (starts.size() != x.rank() || steps.size() != x.rank() || dims.size() != x.rank()) {
    fail("expected a start, a step and a size for each axis of {}, but got {}, {} and {}", x.type(), starts, steps,
         dims);
  }
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Range range = range_of(node, axis);
    if (range.step == 0) fail("expected steps other than 0, but got {}", steps);
    if (range.count == 0) continue;
    for (const Dim& position : {range.start, range.last()}) {
      if (!is_negative(position) && !is_negative(x.dims()[axis] - 1 - position)) continue;
      fail("expected positions inside axis {} of {}, but got {}", axis, x.type(), position);
    }
  }
  return result(x.dtype(), dims);
}

// `dy` at the positions of `range`, in zeros of length `size`.
Variable spread(const Variable& dy, size_t position, const Range& range, const Dim& size) {
  const auto axis = static_cast<int64_t>(position);
  if (range.step == 1 || is_one(range.count)) return pad(dy, axis, range.start, size - range.start - range.count);
  if (range.step == -1) return pad(flip(dy, axis), axis, range.last(), size - range.start - 1);
  return scatter_into_zeros(dy, size_value(range.start) + arange(range.count) * range.step, position, size);
}

Variables slice_gradient(const Backward& backward) {
  const Variable& x = backward.inputs[0];
  Variable dx = backward.seed();
  if (backward.node.attributes.has("whole_for")) return {conformed(dx, x.dims())};
  if (element_count(dx.dims()) == 0) return {Variable()};
  for (size_t axis = 0; axis < x.rank(); ++axis) dx = spread(dx, axis, range_of(backward.node, axis), x.dims()[axis]);
  return {dx};
}

Types infer_concat(const Node& node) {
  if (node.inputs.empty()) fail("expected at least one part, but got none");
  const Variable& first = node.inputs[0];
  const size_t axis = axis_of(node, first.rank());
  Dim total = 0;
  for (const Variable& part : node.inputs) {
    expect_rank(part, first.rank(), "each part");
    expect_type(part, resized(first.type(), axis, part.dims()[axis]), "a part");
    total = total + part.dims()[axis];
  }
  return result(first.dtype(), resized(first.type(), axis, total).dims);
}

Variables concat_gradient(const Backward& backward) {
  const int64_t axis = backward.node.attributes.integer("axis");
  Dims sizes;
  for (const Variable& part : backward.inputs) sizes.push_back(part.dim(axis));
  return split(backward.seed(), sizes, axis);
}

Types infer_split(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  const size_t axis = axis_of(node, x.rank());
  const Dims& sizes = node.attributes.dims();
  Types types;
  Dim total = 0;
  for (const Dim& size : sizes) {
    types.push_back(resized(x.type(), axis, size));
    total = total + size;
  }
  if (sizes.empty() || std::ranges::any_of(sizes, is_negative) || !unify(total, x.dims()[axis])) {
    fail("expected sizes that add up to axis {} of {}, but got {}", axis, x.type(), sizes);
  }
  return types;
}

Variables split_gradient(const Backward& backward) {
  Variables parts = backward.seeds;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i]) parts[i] = zeros_like(backward.outputs[i]);
  }
  return {concat(parts, backward.node.attributes.integer("axis"))};
}

Variables decompose_split(const Node& node) {
  const Variable& x = node.inputs[0];
  Variables parts;
  Dim start = 0;
  for (const Dim& size : node.attributes.dims()) {
    parts.push_back(slice_along(x, axis_of(node, x.rank()), {start, size}));
    start = start + size;
  }
  return parts;
}

}  // namespace

const Op& op::slice = define({.name = "slice", .infer = infer_slice, .gradient = slice_gradient});
const Op& op::concat = define({.name = "concat", .infer = infer_concat, .gradient = concat_gradient});
const Op& op::split =
    define({.name = "split", .infer = infer_split, .gradient = split_gradient, .decompose = decompose_split});

Variable slice(const Operand& x, int64_t axis, const Dim& begin, const Dim& end, int64_t step) {
  const CallSite site("slice", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dim& size = x.dims()[position];
  const Dim first = is_negative(begin) ? begin + size : begin;
  const Dim stop = is_negative(end) ? end + size : end;
  if (step < 1) reject("expected a step of 1 or more, but got {}; `flip` reverses an axis", step);
  if (is_negative(first) || is_negative(stop) || is_negative(stop - first) || is_negative(size - stop)) {
    reject("expected a range inside axis {} of {}, but got [{}, {})", axis, x.type(), begin, end);
  }
  return slice_along(x, position, {first, (stop - first - 1) / step + 1, step});
}

Variable flip(const Operand& x, int64_t axis) {
  const CallSite site("flip", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dim& size = x.dims()[position];
  if (size == 0 || size == 1) return x;
  return slice_along(x, position, {size - 1, size, -1});
}

Variables chunk(const Operand& x, int64_t count, int64_t axis) {
  const CallSite site("chunk", x);
  const Dim& size = x.dims()[normalize_axis(axis, x.rank())];
  if (count < 1 || count > max_parts) reject("expected 1 to {} parts, but got {}", max_parts, count);
  if (size / count * count != size)
    reject("expected a count that divides axis {} of {}, but got {}", axis, x.type(), count);
  return split(x, Dims(static_cast<size_t>(count), size / count), axis);
}

Variables split(const Operand& x, const Dims& sizes, int64_t axis) {
  const CallSite site("split", x);
  const size_t position = normalize_axis(axis, x.rank());
  if (sizes.size() == 1 && sizes[0] == x.dims()[position]) return {x};
  return make_node(op::split, {x}, {{"axis", static_cast<int64_t>(position)}, {"dims", sizes}});
}

Variable concat(const Variables& parts, int64_t axis, Location location) {
  const CallSite site("concat", location);
  if (parts.empty()) reject("expected at least one part, but got none");
  const auto position = static_cast<int64_t>(normalize_axis(axis, parts[0].rank()));
  return parts.size() == 1 ? parts[0] : apply(op::concat, parts, {{"axis", position}});
}

Variable stack(const Variables& parts, int64_t axis, Location location) {
  const CallSite site("stack", location);
  Variables rows;
  for (const Variable& part : parts) {
    checking([&] { expect_type(part, parts[0].type(), "each part"); });
    rows.push_back(unsqueeze(part, axis));
  }
  return concat(rows, axis);
}

Variable pad(const Operand& x, int64_t axis, const Dim& before, const Dim& after, double value) {
  const CallSite site("pad", x);
  const size_t position = normalize_axis(axis, x.rank());
  if (is_negative(before) || is_negative(after))
    reject("expected no negative padding, but got {} and {}", before, after);
  Variables parts;
  if (before != 0) parts.push_back(full(resized(x.type(), position, before), value));
  parts.push_back(x);
  if (after != 0) parts.push_back(full(resized(x.type(), position, after), value));
  return concat(parts, axis);
}

}  // namespace weft
