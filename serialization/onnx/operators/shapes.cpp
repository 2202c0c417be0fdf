// Operators that read a shape, or give the same elements another.

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

Variable vector_of(const Dims& dims) {
  Variables sizes;
  for (const Dim& dim : dims) sizes.push_back(size_value(dim));
  return sizes.empty() ? full({i64, {0}}, 0) : stack(sizes);
}

Variables lower_shape(Call& call) {
  const Dims dims = call.input(0).dims();
  const int64_t rank = std::ssize(dims);
  const auto position = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.integer(name, fallback);
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const size_t start = position("start", 0);
  return {vector_of(dims_between(dims, start, std::max(start, position("end", rank))))};
}

Variables lower_size(Call& call) { return {size_value(element_count(call.input(0).dims()))}; }

// PyTorch stores equal weights once and copies them with Identity, so each copy is a weight of its own.
Variables lower_identity(Call& call) {
  if (call.input_count() == 0) fail("it has no input");
  const Item item = item_input(call, 0);
  const auto* stored = std::get_if<std::shared_ptr<Stored>>(&item);
  if (stored == nullptr || !call.scope().is_main() || !call.wants_output(0)) return give(call, {item});
  return give(call, {std::make_shared<Stored>(call.node().outputs[0], (*stored)->tensor, (*stored)->is_initializer)});
}

// The sizes that `shape` stands for in a run, with no 0 or -1 left to interpret.
Variable resolved_shape(const Variable& x, Variable shape, bool copies_zeros) {
  if (copies_zeros) {
    Dims copied = x.dims();
    copied.resize(static_cast<size_t>(shape.dim(0).value()), 0);
    shape = where(equal(shape, 0), vector_of(copied), shape);
  }
  return where(equal(shape, -1), size_value(element_count(x.dims())) / abs(prod(shape)), shape);
}

Variables lower_reshape(Call& call) {
  const Variable x = call.input(0);
  const Variable shape = call.input(1);
  expect_rank(shape, 1, "the shape");
  const bool copies_zeros = !call.flag("allowzero");
  Sizes& sizes = call.scope().sizes();
  Dims dims;
  for (const std::optional<Formula>& size : sizes.formulas(shape)) {
    const size_t axis = dims.size();
    if (!size) {
      dims.push_back(sizes.bound(slice(resolved_shape(x, shape, copies_zeros), 0, axis, axis + 1)));
    } else {
      dims.push_back(copies_zeros && size->value == 0 ? x.dims()[normalize_axis(std::ssize(dims), x.rank())]
                                                      : size->value);
    }
  }
  return {reshape_agreeing(x, call.scope().freed().reshaped_dims(x, dims))};
}

Variables lower_flatten(Call& call) {
  const Variable x = call.input(0);
  const int64_t axis = call.integer("axis", 1);
  const size_t split = axis == std::ssize(x.dims()) ? x.rank() : normalize_axis(axis, x.rank());
  Dims dims = {element_count(dims_between(x.dims(), 0, split)), element_count(dims_between(x.dims(), split, x.rank()))};
  return {reshape(x, dims)};
}

Axes axes_of(Call& call) {
  if (call.opset() < 13) return call.integers("axes");
  return call.has_input(1) ? call.fixed_integers(1) : Axes();
}

// A size of 1 in the run would have given another rank.
void keep_symbolic_axes(Call& call, const Dims& dims) {
  Scope& scope = call.scope();
  scope.import().taken_as_wide.insert(scope.import().taken_as_wide.end(), dims.begin(), dims.end());
  // A freed batch is an axis that the file never had, so it stays whatever its size.
  if (scope.is_in_subgraph() || scope.freed().in(dims)) return;
  scope.sizes().forbid(equal(vector_of(dims), 1),
                       text("the node \"{}\" squeezes every axis of size 1, so load the model with --shape or "
                            "LoadOptions::shapes: {} has the size 1 on axis",
                            call.node().label(), dims));
}

Variables lower_squeeze(Call& call) {
  Variable x = call.input(0);
  const Axes axes = axes_of(call);
  const std::vector<bool> is_listed = marked(axes, x.rank());
  for (const int64_t axis : axes) x = conformed(x, axis, 1);
  Dims dims;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& dim = x.dims()[axis];
    if (axes.empty() ? !is_one(dim) : !is_listed[axis]) dims.push_back(dim);
  }
  if (axes.empty() && !element_count(dims).known()) keep_symbolic_axes(call, dims);
  return {reshape(x, dims)};
}

Variables lower_unsqueeze(Call& call) {
  const Variable x = call.input(0);
  if (!call.has("axes") && !call.has_input(1)) fail("its axes are missing");
  const Axes axes = axes_of(call);
  Dims dims;
  auto next = x.dims().begin();
  for (const bool is_new : marked(axes, x.rank() + axes.size())) dims.push_back(is_new ? 1 : *next++);
  return {reshape(x, dims)};
}

Variables lower_transpose(Call& call) {
  const Variable x = call.input(0);
  const Axes axes = first_axes(x.rank());
  return {transpose(x, call.has("perm") ? call.integers("perm") : Axes(axes.rbegin(), axes.rend()))};
}

Variables lower_expand(Call& call) {
  const Variable x = call.input(0);
  Dims dims = call.sizes(1);
  if (dims.size() < x.rank()) dims.insert(dims.begin(), x.rank() - dims.size(), 1);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& own = x.dims()[axis];
    Dim& size = dims[dims.size() - x.rank() + axis];
    if (!is_one(own) && !(own.known() && size.known() && !is_one(size))) size = is_one(size) ? own : plainer(own, size);
  }
  return {broadcast(broadcastable_to(x, dims), dims)};
}

Variables lower_tile(Call& call) {
  Variable x = call.input(0);
  const Dims repeats = call.sizes(1);
  if (repeats.size() != x.rank()) fail("expected a count for each axis of {}, but got {}", x.type(), repeats);
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    if (is_one(repeats[axis])) continue;
    Dims tiled = x.dims();
    Dims apart = x.dims();
    tiled[axis] = tiled[axis] * repeats[axis];
    apart.insert(apart.begin() + axis, repeats[axis]);
    x = is_one(x.dim(axis)) ? broadcast(x, tiled) : reshape(broadcast(unsqueeze(x, axis), apart), tiled);
  }
  return {x};
}

const Family family("Shapes", {{"Shape", lower_shape},
                               {"Size", lower_size},
                               {"Identity", lower_identity},
                               {"Reshape", lower_reshape, 5},
                               {"Flatten", lower_flatten},
                               {"Squeeze", lower_squeeze},
                               {"Unsqueeze", lower_unsqueeze},
                               {"Transpose", lower_transpose},
                               {"Expand", lower_expand, 8},
                               {"Tile", lower_tile, 6}});

}  // namespace
}  // namespace weft::onnx_import
