// Operators that pick and place elements by index.

#include "weft/graph/ops/indexing.h"

#include "weft/graph/leaves.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

using lowering::along_axis;

// As int64, where a negative index counts from the end.
Variable wrapped(const Variable& indices, const Dim& size) {
  if (!is_integer(indices.dtype())) fail("expected integer indices, but got {}", indices.type());
  const Variable wide = cast(indices, i64);
  return where(wide < 0, wide + size_value(size), wide);
}

// The freed batch size, if `axis` of `x` holds the batch and `indices`, [1, ...], were made for one sample.
std::optional<Dim> batch_lacking(Call& call, const Variable& x, int64_t axis, const Variable& indices) {
  const FreedBatch& freed = call.scope().freed();
  const bool is_for_one = indices.rank() > 0 && is_one(indices.dim(0)) && !freed.in(indices.dims());
  return is_for_one ? freed.in({x.dim(axis)}) : std::nullopt;
}

// With the samples of `axis` on an axis of their own before it.
Variable by_sample(const Variable& x, size_t axis, const Dim& batch) {
  Dims dims = x.dims();
  dims[axis] = dims[axis] / batch;
  dims.insert(dims.begin() + static_cast<ptrdiff_t>(axis), batch);
  return reshape(x, dims);
}

Variables lower_gather(Call& call) {
  const Variable x = call.input(0);
  const Variable indices = call.input(1);
  const int64_t axis = call.integer("axis", 0);
  const size_t position = normalize_axis(axis, x.rank());
  const Dim& size = x.dims()[position];
  if (const std::optional<Dim> batch = batch_lacking(call, x, axis, indices)) {
    const auto inner = static_cast<int64_t>(position) + 1;
    return {gather(by_sample(x, position, *batch), wrapped(squeeze(indices, 0), size / *batch), inner)};
  }
  const std::optional<Tensor> known = call.known(1);
  if (!known || known->size() != 1 || !is_integer(indices.dtype())) return {gather(x, wrapped(indices, size), axis)};
  // One fixed index needs no copy.
  const int64_t index = known->cast(i64).to_vector<int64_t>()[0];
  const Dim start = index < 0 ? size + index : Dim(index);
  if (is_negative(start) || is_negative(size - start - 1))
    fail("the index {} is outside axis {} of {}", index, axis, x.type());
  const Dims dims = joined(dims_between(x.dims(), 0, position), indices.dims());
  return {reshape(slice(x, axis, start, start + 1), joined(dims, dims_between(x.dims(), position + 1, x.rank())))};
}

Variables lower_gather_elements(Call& call) {
  Variable x = call.input(0);
  const Variable indices = call.input(1);
  const int64_t axis = axis_in(x, call.integer("axis", 0));
  expect_rank(indices, x.rank(), "the indices");
  for (int64_t other = 0; other < std::ssize(indices.dims()); ++other) {
    const bool serves_each_sample = is_one(x.dim(other)) && call.scope().freed().in({indices.dim(other)});
    if (other != axis && !serves_each_sample) x = slice(x, other, 0, indices.dim(other));
  }
  return {take_along_axis(x, wrapped(indices, x.dim(axis)), axis)};
}

// The row-major positions in `dims` of the coordinates on the last axis of `indices`.
Variable flat_positions(const Variable& indices, const Dims& dims) {
  Variable positions = full({i64, dims_between(indices.dims(), 0, indices.rank() - 1)}, 0);
  for (size_t i = 0; i < dims.size(); ++i) {
    const Variable coordinate = wrapped(picked(indices, -1, static_cast<int64_t>(i)), dims[i]);
    // With one coordinate, the reader of the positions checks it.
    positions =
        positions * size_value(dims[i]) + (dims.size() == 1 ? coordinate : checked_indices(coordinate, dims[i]));
  }
  return positions;
}

// The first axis of `x` after its `batch_axes` and those that `indices` address.
size_t first_whole_axis(const Variable& x, const Variable& indices, int64_t batch_axes) {
  const int64_t count = indices.rank() == 0 ? -1 : indices.dim(-1).known().value_or(-1);
  if (batch_axes < 0 || batch_axes >= std::ssize(indices.dims()) || count < 0 ||
      count > std::ssize(x.dims()) - batch_axes) {
    fail("the indices {} do not address {} after {} batch axes", indices.type(), x.type(), batch_axes);
  }
  return static_cast<size_t>(batch_axes + count);
}

Variables lower_gather_nd(Call& call) {
  Variable x = call.input(0);
  Variable indices = call.input(1);
  int64_t batch_axes = call.integer("batch_dims", 0);
  if (const auto freed = indices.rank() > 1 && batch_axes == 0 ? batch_lacking(call, x, 0, indices) : std::nullopt) {
    x = by_sample(x, 0, *freed);
    indices = broadcast(indices, joined({*freed}, dims_between(indices.dims(), 1, indices.rank())));
    batch_axes = 1;
  }
  const size_t whole = first_whole_axis(x, indices, batch_axes);
  const Dims batch = dims_between(x.dims(), 0, batch_axes);
  const Dims addressed = dims_between(x.dims(), batch_axes, whole);
  const Dims rest = dims_between(x.dims(), whole, x.rank());
  const Dims picks = dims_between(indices.dims(), batch_axes, indices.rank() - 1);
  indices = conformed(indices, joined(joined(batch, picks), {indices.dim(-1)}));
  const Variable rows = reshape(x, {element_count(batch), element_count(addressed), element_count(rest)});
  const Variable positions = reshape(flat_positions(indices, addressed), {element_count(batch), element_count(picks)});
  return {reshape(apply(op::gather, {rows, positions}), joined(joined(batch, picks), rest))};
}

// Of each row and its updates. Integers round down.
Variable scatter_mean(const Variable& x, const Variable& targets, const Variable& updates) {
  expect_domain(x, Domain::numbers, "the data");
  const DType wide = is_floating(x.dtype()) ? f64 : x.dtype() == u64 ? u64 : i64;
  const Variable sums = scatter_add(cast(x, wide), targets, cast(updates, wide));
  const Variable counts = scatter_add(full({wide, {x.dim(0), 1}}, 1), targets, 1);
  return cast((is_floating(wide) ? sums : sums - remainder(sums, counts)) / counts, x.dtype());
}

// `x` [n, w] with `updates` [k, w] combined into its rows `targets` [k].
Variable scatter_rows(Call& call, const Variable& x, Variable targets, Variable updates) {
  const std::string_view reduction = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "mean") return scatter_mean(x, targets, updates);
  if (reduction == "none") return scatter(x, targets, updates);
  if (reduction == "add" && x.dtype() != boolean) return scatter_add(x, targets, updates);
  const bool is_product = reduction == "mul";
  ScalarOp op = is_product ? ScalarOp::multiply : reduction == "min" ? ScalarOp::minimum : ScalarOp::maximum;
  if (x.dtype() == boolean) op = is_product || reduction == "min" ? ScalarOp::logical_and : ScalarOp::logical_or;

  // Sorted by target, each update takes in those before it at doubling distances, so the last of a run has them all.
  const Variable order = argsort(targets);
  targets = gather(targets, order);
  updates = gather(updates, order);
  const Variable places = arange(targets.dim(0));
  for (int64_t distance = 1; distance < targets.dim(0).known().value_or(int64_t{1} << 32); distance *= 2) {
    const Variable earlier = relu(places - distance);
    const Variable is_same = logical_and(places >= distance, equal(gather(targets, earlier), targets));
    updates = where(unsqueeze(is_same, 1), apply(op, {updates, gather(updates, earlier)}), updates);
  }
  return scatter(x, targets, apply(op, {gather(x, targets), updates}));
}

Variables lower_scatter_elements(Call& call) {
  const Variable x = call.input(0);
  const Variable indices = call.input(1);
  const Variable updates = conformed(call.input(2), indices.dims());
  const int64_t axis = axis_in(x, call.integer("axis", 0));
  expect_rank(indices, x.rank(), "the indices");
  Variable positions = full({i64, indices.dims()}, 0);
  for (int64_t i = 0; i < std::ssize(x.dims()); ++i) {
    const Variable coordinate =
        i == axis ? wrapped(indices, x.dim(i)) : along_axis(arange(indices.dim(i)), i, x.rank());
    positions = positions * size_value(x.dim(i)) + checked_indices(coordinate, x.dim(i));
  }
  const Dim count = element_count(indices.dims());
  const Variable rows = reshape(x, {element_count(x.dims()), 1});
  return {reshape(scatter_rows(call, rows, reshape(positions, {count}), reshape(updates, {count, 1})), x.dims())};
}

Variables lower_scatter_nd(Call& call) {
  const Variable x = call.input(0);
  const Variable indices = call.input(1);
  const size_t whole = first_whole_axis(x, indices, 0);
  const Dims addressed = dims_between(x.dims(), 0, whole);
  const Dims rest = dims_between(x.dims(), whole, x.rank());
  const Variable positions = flat_positions(indices, addressed);
  const Dim count = element_count(positions.dims());
  const Variable updates =
      reshape(conformed(call.input(2), joined(positions.dims(), rest)), {count, element_count(rest)});
  const Variable rows = reshape(x, {element_count(addressed), element_count(rest)});
  return {reshape(scatter_rows(call, rows, reshape(positions, {count}), updates), x.dims())};
}

Variables lower_tensor_scatter(Call& call) {
  const Variable cache = call.input(0);
  const int64_t axis = axis_in(cache, call.integer("axis", -2));
  if (axis == 0) fail("expected an axis after that of the batch");
  expect_rank(call.input(1), cache.rank(), "the update");
  Dims dims = cache.dims();
  dims[axis] = call.input(1).dim(axis);
  const Variable update = conformed(call.input(1), dims);
  const Variable starts = call.has_input(2) ? conformed(call.input(2), {dims[0]}) : full({i64, {dims[0]}}, 0);
  const Variable length = size_value(cache.dim(axis));
  const Variable count = size_value(dims[axis]);

  // For each place of the cache, how far it is into the update.
  const Variable places = along_axis(arange(cache.dim(axis)), axis, cache.rank());
  Variable offsets;
  if (call.choice("mode", {"linear", "circular"}) == "circular") {
    offsets = remainder(places - along_axis(starts, 0, cache.rank()), length);
  } else {
    offsets = places - along_axis(checked_indices(starts, cache.dim(axis) - dims[axis] + 1), 0, cache.rank());
  }
  const Variable sources = where(logical_and(offsets >= 0, offsets < count), offsets + length, places);
  return {take_along_axis(concat({cache, update}, axis), sources, axis)};
}

Variables lower_one_hot(Call& call) {
  const Variable indices = cast(call.input(0), i64);
  const Dim depth = call.scope().sizes().sizes(cast(reshape(call.input(1), {}), i64))[0];
  const Variables values = split(reshape(call.input(2), {2}), {1, 1});
  const int64_t axis = call.integer("axis", -1);
  const Variable is_hot =
      equal(unsqueeze(wrapped(indices, depth), axis), along_axis(arange(depth), axis, indices.rank() + 1));
  return {where(is_hot, values[1], values[0])};
}

Variables lower_reverse_sequence(Call& call) {
  const Variable x = call.input(0);
  const int64_t batch_axis = call.integer("batch_axis", 1);
  const int64_t time_axis = call.integer("time_axis", 0);
  expect_min_rank(x, 2, "x");
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
    fail("expected the batch and time axes to be 0 and 1, in either order");
  }
  const Variable lengths = along_axis(conformed(call.input(1), {x.dim(batch_axis)}), batch_axis, x.rank());
  const Variable times = along_axis(arange(x.dim(time_axis)), time_axis, x.rank());
  return {take_along_axis(x, where(times < lengths, lengths - 1 - times, times), time_axis)};
}

Variables lower_trilu(Call& call) {
  const Variable x = call.input(0);
  expect_min_rank(x, 2, "x");
  const Variable columns = arange(x.dim(-1));
  Variable diagonal = unsqueeze(arange(x.dim(-2)), 1);
  if (call.has_input(1)) diagonal = diagonal + reshape(call.input(1), {});
  return {where(call.flag("upper", true) ? diagonal <= columns : columns <= diagonal, x, 0)};
}

const Family family("Indexing", {{"Gather", lower_gather},
                                 {"GatherElements", lower_gather_elements, 11},
                                 {"GatherND", lower_gather_nd, 11},
                                 {"Scatter", lower_scatter_elements, 9},
                                 {"ScatterElements", lower_scatter_elements, 11},
                                 {"ScatterND", lower_scatter_nd, 11},
                                 {"TensorScatter", lower_tensor_scatter, 24},
                                 {"OneHot", lower_one_hot, 9},
                                 {"ReverseSequence", lower_reverse_sequence, 10},
                                 {"Trilu", lower_trilu, 14}});

}  // namespace
}  // namespace weft::onnx_import
