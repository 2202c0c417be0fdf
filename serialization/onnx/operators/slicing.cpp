// Operators that cut, join and pad.

#include <algorithm>
#include <limits>

#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

// Files write "as far as it goes" as the extremes of int64, which arithmetic would overflow.
constexpr int64_t far = int64_t{1} << 60;

// An attribute until the opset `moved`, and then an input.
std::vector<Formula> positions_of(Call& call, std::string_view name, size_t index, int64_t moved) {
  if (call.opset() >= moved) return call.scope().sizes().signed_sizes(call.input(index));
  const std::vector<int64_t> numbers = call.integers(name);
  return {numbers.begin(), numbers.end()};
}

// A negative position counts from the end.
Formula clamped(const Formula& position, const Formula& size, const Formula& low, const Formula& high) {
  if (position.value.known() >= far) return high;
  if (position.value.known().value_or(0) <= -far) return minimum(low, high);
  return minimum(maximum(where(position < 0, position + size, position), low), high);
}

Variables lower_slice(Call& call) {
  const Variable x = call.input(0);
  const std::vector<Formula> begins = positions_of(call, "starts", 1, 10);
  const std::vector<Formula> ends = positions_of(call, "ends", 2, 10);
  Axes axes = first_axes(begins.size());
  Integers strides(begins.size(), 1);
  if (call.opset() < 10 && call.has("axes")) axes = call.integers("axes");
  if (call.opset() >= 10 && call.has_input(3)) axes = call.fixed_integers(3);
  if (call.opset() >= 10 && call.has_input(4)) strides = call.fixed_integers(4);
  if (ends.size() != begins.size() || axes.size() != begins.size() || strides.size() != begins.size()) {
    fail("expected as many starts, ends, axes and steps, but got {}, {}, {} and {}", begins.size(), ends.size(),
         axes.size(), strides.size());
  }
  expect_distinct(axes, x.rank());

  Dims starts(x.rank(), 0);
  Integers steps(x.rank(), 1);
  Dims dims = x.dims();
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = normalize_axis(axes[i], x.rank());
    const int64_t step = std::clamp(strides[i], -far, far);
    if (step == 0) fail("expected steps other than 0, but got {}", strides);
    const Formula size(dims[axis], true);
    const Formula last = step > 0 ? size : size - 1;
    const Formula begin = clamped(begins[i], size, 0, last);
    const Formula end = clamped(ends[i], size, step > 0 ? 0 : -1, last);
    dims[axis] = (maximum(step > 0 ? end - begin : begin - end, 0).value - 1) / std::abs(step) + 1;
    if (dims[axis] == 0) continue;
    starts[axis] = begin.value;
    if (!is_one(dims[axis])) steps[axis] = step;
  }
  if (dims == x.dims() && steps == Integers(x.rank(), 1)) return {x};
  return {apply(op::slice, {x}, {{"starts", starts}, {"steps", steps}, {"dims", dims}})};
}

Variables lower_concat(Call& call) {
  Variables parts = call.inputs();
  const size_t axis = normalize_axis(call.integer("axis"), parts[0].rank());
  const std::span<const Dim> freed = call.scope().freed().symbols();
  const auto is_freed = [&](const Dim& dim) { return std::ranges::count(freed, dim) != 0; };
  Dims dims = parts[0].dims();
  for (const Variable& part : parts) {
    expect_rank(part, dims.size(), "each part");
    for (size_t i = 0; i < dims.size(); ++i) {
      if (!is_freed(dims[i])) dims[i] = is_freed(part.dims()[i]) ? part.dims()[i] : plainer(dims[i], part.dims()[i]);
    }
  }
  for (Variable& part : parts) {
    dims[axis] = part.dims()[axis];
    // What was stored for one sample, such as a class token, serves each.
    Dims repeated = part.dims();
    for (size_t i = 0; i < dims.size(); ++i) {
      if (is_freed(dims[i]) && is_one(repeated[i])) repeated[i] = dims[i];
    }
    part = conformed(broadcast(part, repeated), dims);
  }
  return {concat(parts, static_cast<int64_t>(axis))};
}

Variables lower_split(Call& call) {
  const Variable x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const Dim size = x.dims()[normalize_axis(axis, x.rank())];
  const size_t count = call.output_count();
  if (count == 0) fail("it has no output");
  const std::vector<int64_t> listed = call.opset() < 13 ? call.integers("split") : std::vector<int64_t>();
  Dims sizes = call.has_input(1) ? call.sizes(1) : Dims(listed.begin(), listed.end());
  if (sizes.empty() && call.opset() >= 18) {
    if (std::cmp_not_equal(call.integer("num_outputs"), count)) fail("\"num_outputs\" is not the count of its outputs");
    sizes.assign(count - 1, (size - 1) / count + 1);
    sizes.push_back(size - ((size - 1) / count + 1) * (count - 1));
  }
  if (sizes.empty()) sizes.assign(count, size / count);
  if (sizes.size() != count) fail("expected a size for each of {} outputs, but got {}", count, sizes);
  Dim total = 0;
  for (const Dim& part : sizes) total = total + part;
  return split(conformed(x, axis, total), sizes, axis);
}

Variable padding_value(Call& call, DType dtype) {
  if (call.opset() < 11) return scalar(call.real("value", 0), dtype);
  const Variable value = call.optional_input(2);
  return value && element_count(value.dims()) != 0 ? reshape(value, {}) : scalar(0, dtype);
}

Variables lower_pad(Call& call) {
  using enum lowering::Border;
  Variable x = call.input(0);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const lowering::Border border = mode == "reflect" ? reflect : mode == "edge" ? edge : wrap;
  const std::vector<Formula> pads = positions_of(call, "pads", 1, 11);
  const Variable value = padding_value(call, x.dtype());
  const Axes axes = call.has_input(3) ? call.fixed_integers(3) : first_axes(x.rank());
  if (pads.size() != 2 * axes.size())
    fail("expected two amounts for each of the axes {}, but got {}", axes, pads.size());
  expect_distinct(axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& before = pads[i].value;
    const Dim& after = pads[axes.size() + i].value;
    x = mode == "constant" ? lowering::pad_constant(x, axes[i], before, after, value)
                           : lowering::pad_border(x, axes[i], before, after, border);
  }
  return {x};
}

Variables lower_center_crop_pad(Call& call) {
  Variable x = call.input(0);
  const Dims sizes = call.sizes(1);
  const Axes axes = call.has("axes") ? call.integers("axes") : first_axes(x.rank());
  if (sizes.size() != axes.size()) fail("expected a size for each of the axes {}, but got {}", axes, sizes);
  expect_distinct(axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Formula added = sizes[i] - x.dim(axes[i]);
    const Dim before = (added / 2).value;
    x = lowering::pad_constant(x, axes[i], before, added.value - before);
  }
  return {x};
}

const Family family("Slicing and padding", {{"Slice", lower_slice},
                                            {"Concat", lower_concat, 4},
                                            {"Split", lower_split, 2},
                                            {"Pad", lower_pad, 2},
                                            {"CenterCropPad", lower_center_crop_pad, 18}});

}  // namespace
}  // namespace weft::onnx_import
