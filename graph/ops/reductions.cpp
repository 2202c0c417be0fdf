#include "weft/graph/ops/reductions.h"

#include <algorithm>
#include <ranges>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

Types infer_reduce(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  expect_domain(x, info_of(reduction_of(node)).domain);
  const Integers& axes = node.attributes.integers("axes");
  Dims dims = x.dims();
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    if (axis <= previous || axis >= std::ssize(dims)) fail("expected ascending axes of {}, but got {}", x.type(), axes);
    dims[static_cast<size_t>(axis)] = 1;
    previous = axis;
  }
  return result(x.dtype(), dims);
}

// Where `x` has the value of its maximum or minimum `extreme`.
Variable is_extreme(const Variable& x, const Variable& extreme) {
  const Variable same = equal(x, extreme);
  return is_floating(x.dtype()) ? logical_or(same, is_nan(x)) : same;
}

// For each element, the product of all the others. Zeros are kept out of the division. A lone other zero stays a
// factor, which keeps the second derivative right.
Variable product_of_others(const Variable& x, const Axes& axes) {
  const Variable is_zero = equal(x, 0);
  const Variable nonzero = where(is_zero, 1, x);
  auto sum_of_others = [&](const Variable& terms) { return sum(terms, axes, true) - terms; };
  const Variable other_zeros = sum_of_others(cast(is_zero, i64));
  const Variable lone_zero = where(equal(other_zeros, 1), sum_of_others(where(is_zero, x, 0)), 0);
  return prod(nonzero, axes, true) / nonzero * where(equal(other_zeros, 0), 1, lone_zero);
}

Variables reduce_gradient(const Backward& backward) {
  const Variable& x = backward.inputs[0];
  const Variable& dy = backward.seed();
  const Axes& axes = backward.node.attributes.integers("axes");
  const ScalarOp kind = reduction_of(backward.node);
  if (kind == ScalarOp::add) return {broadcast(dy, x.dims())};
  if (kind == ScalarOp::multiply) return {dy * product_of_others(x, axes)};
  const Variable chosen = is_extreme(x, backward.outputs[0]);
  return {where(chosen, dy / sum(cast(chosen, x.dtype()), axes, true), 0)};
}

Axes sorted_axes(const Variable& x, const Axes& axes) {
  Axes sorted;
  for (const int64_t axis : axes) sorted.push_back(static_cast<int64_t>(normalize_axis(axis, x.rank())));
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) reject("expected distinct axes, but got {}", axes);
  return sorted;
}

// `kept` has size 1 on `axes`.
Variable finish(const Variable& kept, const Axes& axes, bool keep_dims, DType dtype) {
  if (keep_dims) return cast(kept, dtype);
  const Axes sorted = sorted_axes(kept, axes);
  Dims dims = kept.dims();
  for (const int64_t axis : std::views::reverse(sorted)) dims.erase(dims.begin() + axis);
  return reshape(cast(kept, dtype), dims);
}

Variable reduce(std::string_view call, ScalarOp kind, const Operand& x, const Axes& axes, bool keep_dims) {
  const CallSite site(call, x);
  if (axes.empty()) return x;
  const Attributes attributes = {{"kind", std::string(info_of(kind).name)}, {"axes", sorted_axes(x, axes)}};
  return finish(apply(op::reduce, {widen(x)}, attributes), axes, keep_dims, x.dtype());
}

Variable widened_floats(const Variable& x) {
  checking([&] { expect_domain(x, Domain::floats); });
  return widen(x);
}

Variable position_of_extreme(std::string_view call, ScalarOp kind, const Operand& x, int64_t axis, bool keep_dims) {
  const CallSite site(call, x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dim& size = x.dims()[position];
  if (size == 0) reject("expected elements along axis {}, but got {}", axis, x.type());
  const DType dtype = position_dtype(size);
  const Variable positions = reshape(cast(arange(size), dtype), joined({size}, Dims(x.rank() - position - 1, 1)));
  const Variable chosen = is_extreme(x, reduce(call, kind, x, {axis}, true));
  const Variable first = cast(min(where(chosen, positions, size_value(size, dtype)), {axis}, keep_dims), i64);
  // An axis that turns out empty has no position to give.
  return size.known() ? first : checked_indices(minimum(first, size_value(size)), size);
}

}  // namespace

const Op& op::reduce = define({.name = "reduce", .infer = infer_reduce, .gradient = reduce_gradient});

ScalarOp reduction_of(const Node& node) {
  const std::string& name = node.attributes.text("kind");
  for (const ScalarOp kind : {ScalarOp::add, ScalarOp::multiply, ScalarOp::maximum, ScalarOp::minimum}) {
    if (info_of(kind).name == name) return kind;
  }
  fail("expected the kind add, multiply, maximum or minimum, but got \"{}\"", name);
}

Variable sum(const Operand& x) { return sum(x, first_axes(x.rank())); }
Variable mean(const Operand& x) { return mean(x, first_axes(x.rank())); }
Variable prod(const Operand& x) { return prod(x, first_axes(x.rank())); }
Variable max(const Operand& x) { return max(x, first_axes(x.rank())); }
Variable min(const Operand& x) { return min(x, first_axes(x.rank())); }

Variable sum(const Operand& x, const Axes& axes, bool keep_dims) {
  return reduce("sum", ScalarOp::add, x, axes, keep_dims);
}

Variable prod(const Operand& x, const Axes& axes, bool keep_dims) {
  return reduce("prod", ScalarOp::multiply, x, axes, keep_dims);
}

Variable max(const Operand& x, const Axes& axes, bool keep_dims) {
  return reduce("max", ScalarOp::maximum, x, axes, keep_dims);
}

Variable min(const Operand& x, const Axes& axes, bool keep_dims) {
  return reduce("min", ScalarOp::minimum, x, axes, keep_dims);
}

Variable mean(const Operand& x, const Axes& axes, bool keep_dims) {
  const CallSite site("mean", x);
  const Variable wide = widened_floats(x);
  if (axes.empty()) return x;
  const Variable total = sum(wide, axes, true);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return finish(total / size_value(count, wide.dtype()), axes, keep_dims, x.dtype());
}

Variable variance(const Operand& x, const Axes& axes, bool keep_dims) {
  const CallSite site("variance", x);
  const Variable wide = widened_floats(x);
  return finish(mean(square(wide - mean(wide, axes, true)), axes, true), axes, keep_dims, x.dtype());
}

Variable log_sum_exp(const Operand& x, const Axes& axes, bool keep_dims) {
  const CallSite site("log_sum_exp", x);
  const Variable wide = widened_floats(x);
  const Variable greatest = stop_gradient(max(wide, axes, true));
  const Variable shift = where(is_finite(greatest), greatest, 0);
  return finish(log(sum(exp(wide - shift), axes, true)) + shift, axes, keep_dims, x.dtype());
}

Variable argmax(const Operand& x, int64_t axis, bool keep_dims) {
  return position_of_extreme("argmax", ScalarOp::maximum, x, axis, keep_dims);
}

Variable argmin(const Operand& x, int64_t axis, bool keep_dims) {
  return position_of_extreme("argmin", ScalarOp::minimum, x, axis, keep_dims);
}

}  // namespace weft
