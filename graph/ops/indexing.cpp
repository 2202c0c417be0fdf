#include "weft/graph/ops/indexing.h"

#include <bit>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

void expect_rows_and_indices(const Node& node) {
  expect_inputs(node, 2);
  expect_rank(node.inputs[0], 3, "the rows");
  expect_rank(node.inputs[1], 2, "the indices");
}

Types infer_gather(const Node& node) {
  expect_rows_and_indices(node);
  const Variable& x = node.inputs[0];
  const Variable& indices = node.inputs[1];
  expect_type(indices, {i64, {x.dim(0), indices.dim(1)}}, "the indices");
  return result(x.dtype(), {x.dim(0), indices.dim(1), x.dim(2)});
}

Variables gather_gradient(const Backward& backward) {
  const Dims size = {backward.inputs[0].dim(1)};
  return {apply(op::scatter_add, {backward.seed(), backward.inputs[1]}, {{"dims", size}}), {}};
}

Types infer_scatter_add(const Node& node) {
  expect_rows_and_indices(node);
  const Variable& updates = node.inputs[0];
  expect_domain(updates, Domain::numbers, "the updates");
  expect_type(node.inputs[1], {i64, {updates.dim(0), updates.dim(1)}}, "the indices");
  const Dims& size = node.attributes.dims();
  if (size.size() != 1) fail("expected one size, but got {}", size);
  return result(updates.dtype(), {updates.dim(0), size[0], updates.dim(2)});
}

Variables scatter_add_gradient(const Backward& backward) {
  return {apply(op::gather, {backward.seed(), backward.inputs[1]}), {}};
}

Variable as_int64(const Variable& indices) {
  if (!is_integer(indices.dtype())) reject("expected integer indices, but got {}", indices.type());
  return cast(indices, i64);
}

// `dims` with the axes [begin, end) replaced by `middle`.
Dims spliced(const Dims& dims, size_t begin, size_t end, const Dims& middle) {
  return joined(joined(dims_between(dims, 0, begin), middle), dims_between(dims, end, dims.size()));
}

// `x` with three axes: those before `begin`, those up to `end`, and the rest.
Variable as_rows(const Variable& x, size_t begin, size_t end) {
  auto merged = [&](size_t first, size_t stop) { return element_count(dims_between(x.dims(), first, stop)); };
  return reshape(x, {merged(0, begin), merged(begin, end), merged(end, x.rank())});
}

// The same indices for each of the `rows`' batches.
Variable repeated_for(const Variable& rows, const Variable& indices) {
  const Dim count = element_count(indices.dims());
  return broadcast(reshape(as_int64(indices), {1, count}), {rows.dim(0), count});
}

// `updates` in the type of `gather(x, indices, axis)`.
Variable updates_for(const Variable& x, const Variable& indices, const Operand& updates, size_t axis) {
  const Variable values = as_dtype(updates, x.dtype());
  checking([&] { expect_dtype(values, x.dtype(), "the updates"); });
  return broadcast(values, spliced(x.dims(), axis, axis + 1, indices.dims()));
}

// For int64 `indices` [k] into [0, size): whether each is the last with its value. Only sums can be scattered, so
// positions are compared five bits at a time, from the top. Digit d weighs 2^(32 d), more than all the smaller digits
// of up to 2^35 positions together, so the sum over equal indices tells who holds their greatest digit.
Variable is_last_occurrence(const Variable& indices, const Dim& size) {
  constexpr int digit_bits = 5;
  constexpr int64_t most_positions = (int64_t{1} << 35) - 1;
  const int bits =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(indices.dim(0).known().value_or(most_positions))));
  const Variable positions = arange(indices.dim(0));
  Variable is_last = full({boolean, indices.dims()}, 1);
  for (int shift = (bits - 1) / digit_bits * digit_bits; shift >= 0; shift -= digit_bits) {
    const Variable digit = remainder(positions / (int64_t{1} << shift), 1 << digit_bits);
    const Variable weight = where(is_last, pow(0x1p32, cast(digit, f64)), 0);
    is_last = gather(scatter_into_zeros(weight, indices, 0, size), indices) < weight * 0x1p31;
  }
  return is_last;
}

}  // namespace

const Op& op::gather = define({.name = "gather", .infer = infer_gather, .gradient = gather_gradient});
const Op& op::scatter_add =
    define({.name = "scatter_add", .infer = infer_scatter_add, .gradient = scatter_add_gradient});

Variable gather(const Operand& x, const Operand& indices, int64_t axis) {
  const CallSite site("gather", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Variable rows = as_rows(x, position, position + 1);
  return reshape(apply(op::gather, {rows, repeated_for(rows, indices)}),
                 spliced(x.dims(), position, position + 1, indices.dims()));
}

Variable take_along_axis(const Operand& x, const Operand& indices, int64_t axis) {
  const CallSite site("take_along_axis", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dims others = checking([&] {
    expect_rank(indices, x.rank(), "the indices");
    return broadcast_dims(spliced(x.dims(), position, position + 1, {}),
                          spliced(indices.dims(), position, position + 1, {}));
  });
  auto as_matrix = [&](const Variable& operand) {
    const Dim& length = operand.dim(axis);
    return reshape(broadcast(move_axis(operand, axis, -1), joined(others, {length})), {element_count(others), length});
  };
  const Variable picked = apply(op::gather, {unsqueeze(as_matrix(x), -1), as_matrix(as_int64(indices))});
  return move_axis(reshape(picked, joined(others, {indices.dim(axis)})), -1, axis);
}

Variable scatter_into_zeros(const Variable& updates, const Variable& indices, size_t axis, const Dim& size) {
  const size_t end = axis + indices.rank();
  const Variable rows = as_rows(updates, axis, end);
  return reshape(apply(op::scatter_add, {rows, repeated_for(rows, indices)}, {{"dims", Dims{size}}}),
                 spliced(updates.dims(), axis, end, {size}));
}

Variable scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int64_t axis) {
  const CallSite site("scatter_add", x);
  const size_t position = normalize_axis(axis, x.rank());
  return x + scatter_into_zeros(updates_for(x, indices, updates, position), indices, position, x.dim(axis));
}

Variable scatter(const Operand& x, const Operand& indices, const Operand& updates, int64_t axis) {
  const CallSite site("scatter", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dim& size = x.dim(axis);
  const Dim count = element_count(indices.dims());
  const Variable targets = reshape(as_int64(indices), {count});
  const Variable slices =
      reshape(updates_for(x, indices, updates, position), spliced(x.dims(), position, position + 1, {count}));
  // Each slice of the result is picked from x and the updates laid end to end: from its own place, or a jump further
  // on.
  const Variable jumps = where(is_last_occurrence(targets, size), size_value(size) + arange(count) - targets, 0);
  return gather(concat({x, slices}, axis), arange(size) + scatter_into_zeros(jumps, targets, 0, size), axis);
}

Variable checked_indices(const Variable& indices, const Dim& count) { return gather(arange(count), indices); }

Variable one_hot(const Operand& indices, const Dim& classes, DType dtype) {
  const CallSite site("one_hot", indices);
  return cast(equal(unsqueeze(checked_indices(indices, classes), -1), arange(classes)), dtype);
}

}  // namespace weft
