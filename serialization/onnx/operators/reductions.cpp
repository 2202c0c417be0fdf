// Reductions, running totals and the search for extremes.

#include "weft/graph/ops/reductions.h"

#include <cmath>

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/padded_scan.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

using Reduction = Variable (*)(const Operand& x, const Axes& axes, bool keep_dims);

// The axes are an attribute before the opset `axes_as_input`.
template <Reduction reduction, int64_t axes_as_input = 18>
Variables reduce(Call& call) {
  const Variable x = call.input(0);
  const bool is_input = call.opset() >= axes_as_input;
  Axes axes;
  if (!is_input) axes = call.integers("axes");
  if (is_input && call.has_input(1)) axes = call.fixed_integers(1);
  const bool none_means_none = is_input && call.flag("noop_with_empty_axes");
  if (axes.empty() && !none_means_none) axes = first_axes(x.rank());
  return {cast(reduction(x, axes, call.flag("keepdims", true)), x.dtype())};
}

Variable as_real(const Variable& x) { return is_floating(x.dtype()) ? widen(x) : cast(x, f64); }

Variable mean_of_numbers(const Operand& x, const Axes& axes, bool keep_dims) {
  return mean(as_real(x), axes, keep_dims);
}
Variable l1(const Operand& x, const Axes& axes, bool keep_dims) { return sum(abs(x), axes, keep_dims); }
Variable sum_square(const Operand& x, const Axes& axes, bool keep_dims) {
  return sum(square(widen(x)), axes, keep_dims);
}
Variable log_sum(const Operand& x, const Axes& axes, bool keep_dims) { return log(sum(as_real(x), axes, keep_dims)); }

Variable l2(const Operand& x, const Axes& axes, bool keep_dims) {
  return lowering::lp_root(sum_square(as_real(x), axes, keep_dims), 2);
}

Variable log_sum_exp_of_numbers(const Operand& x, const Axes& axes, bool keep_dims) {
  return log_sum_exp(as_real(x), axes, keep_dims);
}

template <Variable (*find)(const Operand&, int64_t, bool)>
Variables position_of_extreme(Call& call) {
  const Variable x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const bool keep_dims = call.flag("keepdims", true);
  if (!call.flag("select_last_index")) return {find(x, axis, keep_dims)};
  const Variable from_end = find(flip(x, axis), axis, keep_dims);
  return {size_value(x.dim(axis)) - 1 - from_end};
}

Variables lower_top_k(Call& call) {
  const Variable x = call.input(0);
  const int64_t axis = call.integer("axis", -1);
  const Dim count = call.opset() < 10 ? Dim(call.integer("k")) : size_input(call, 1);
  if (is_negative(count)) fail("expected a k of 0 or more, but got {}", count);
  call.ignore("sorted");  // Without it any order will do.
  if (call.flag("largest", true)) {
    const TopK top = top_k(x, count, axis);
    return {top.values, top.indices};
  }
  const Variable indices = slice(argsort(x, axis), axis, 0, count);
  return {take_along_axis(x, indices, axis), indices};
}

// `combine` of each element along `axis` with the result for those before it, starting from `identity`.
Variable running(const Variable& x, int64_t axis, double identity,
                 Variable (*combine)(const Operand&, const Operand&)) {
  const Variable steps = move_axis(widen(x), axis, 0);
  const Dims row = {1, element_count(dims_between(steps.dims(), 1, steps.rank()))};
  const auto step = [&](const Variables& inputs, const Variables& states) {
    const Variable next = combine(states[0], inputs[0]);
    return ScanResult{.outputs = {next}, .states = {next}};
  };
  const ScanResult totals =
      padded_scan({reshape(steps, joined({steps.dim(0)}, row))}, {full({steps.dtype(), row}, identity)}, step);
  return cast(move_axis(reshape(totals.outputs[0], steps.dims()), 0, axis), x.dtype());
}

template <bool multiplies>
Variables cumulative(Call& call) {
  Variable x = call.input(0);
  const int64_t axis = axis_in(x, fixed_integer(call, 1));
  const bool is_reversed = call.flag("reverse");
  if (is_reversed) x = flip(x, axis);
  if (call.flag("exclusive")) x = lowering::pad_constant(x, axis, 1, -1, multiplies ? 1 : 0);
  const Variable y = multiplies ? running(x, axis, 1, operator*) : cumsum(x, axis);
  return {is_reversed ? flip(y, axis) : y};
}

Variable log_add_exp(const Operand& a, const Operand& b) { return log_sum_exp(stack({a, b}, -1), {-1}); }

Variables lower_log_cum_sum_exp(Call& call) {
  return {running(call.input(0), call.integer("axis", 0), -HUGE_VAL, log_add_exp)};
}

const Family family("Reductions", {{"ArgMax", position_of_extreme<argmax>},
                                   {"ArgMin", position_of_extreme<argmin>},
                                   {"CumProd", cumulative<true>, 26},
                                   {"CumSum", cumulative<false>, 11},
                                   {"LogCumSumExp", lower_log_cum_sum_exp, 29},
                                   {"ReduceL1", reduce<l1>},
                                   {"ReduceL2", reduce<l2>},
                                   {"ReduceLogSum", reduce<log_sum>},
                                   {"ReduceLogSumExp", reduce<log_sum_exp_of_numbers>},
                                   {"ReduceMax", reduce<max>},
                                   {"ReduceMean", reduce<mean_of_numbers>},
                                   {"ReduceMin", reduce<min>},
                                   {"ReduceProd", reduce<prod>},
                                   {"ReduceSum", reduce<sum, 13>},
                                   {"ReduceSumSquare", reduce<sum_square>},
                                   {"TopK", lower_top_k}});

}  // namespace
}  // namespace weft::onnx_import
