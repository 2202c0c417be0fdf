// Elementwise operators, reductions and products.

#include <algorithm>
#include <numbers>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

using In = const Operand&;

Variable as_truth(In x) { return not_equal(cast(x, x.dtype() == boolean ? u8 : x.dtype()), 0); }
Variable truncated(In x) { return where(x < 0, ceil(x), floor(x)); }

struct Unary {
  std::string_view names;
  Variable (*apply)(In x);
};

const std::vector<Unary> unaries = {
    {"_copy identity _np_copy _npi_copy", [](In x) -> Variable { return x; }},
    {"BlockGrad stop_gradient _npx_stop_gradient", stop_gradient},
    {"zeros_like _np_zeros_like _npi_zeros_like", zeros_like},
    {"ones_like _np_ones_like _npi_ones_like", ones_like},
    {"relu _npx_relu", relu},
    {"sigmoid _npx_sigmoid", sigmoid},
    {"softsign", [](In x) { return lowering::softsign(x); }},
    {"negative _npi_negative", [](In x) { return -x; }},
    {"reciprocal _npi_reciprocal", [](In x) { return 1 / x; }},
    {"abs _npi_absolute _npi_abs", abs},
    {"sign _npi_sign", sign},
    {"square _npi_square", square},
    {"sqrt _npi_sqrt", sqrt},
    {"rsqrt", rsqrt},
    {"exp _npi_exp", exp},
    {"expm1 _npi_expm1", expm1},
    {"log _npi_log", log},
    {"log1p _npi_log1p", log1p},
    {"log2 _npi_log2", [](In x) { return log(x) * std::numbers::log2e; }},
    {"log10 _npi_log10", [](In x) { return log(x) * std::numbers::log10e; }},
    {"sin _npi_sin", sin},
    {"cos _npi_cos", cos},
    {"tan _npi_tan", tan},
    {"arcsin _npi_arcsin", asin},
    {"arccos _npi_arccos", acos},
    {"arctan _npi_arctan", atan},
    {"sinh _npi_sinh", sinh},
    {"cosh _npi_cosh", cosh},
    {"tanh _npi_tanh", tanh},
    {"arcsinh _npi_arcsinh", [](In x) { return lowering::asinh(x); }},
    {"arccosh _npi_arccosh", [](In x) { return lowering::acosh(x); }},
    {"arctanh _npi_arctanh", [](In x) { return lowering::atanh(x); }},
    {"erf _npx_erf", erf},
    {"floor _npi_floor", floor},
    {"ceil _npi_ceil", ceil},
    {"trunc fix _npi_trunc _npi_fix", truncated},
    {"round", [](In x) { return lowering::round_half_away(x); }},
    {"rint", [](In x) { return where(x - floor(x) <= 0.5, floor(x), ceil(x)); }},
    {"logical_not", [](In x) { return cast(logical_not(as_truth(x)), x.dtype()); }},
    {"_npi_logical_not", [](In x) { return logical_not(as_truth(x)); }},
    {"_contrib_div_sqrt_dim", [](In x) { return x * rsqrt(size_value(x.dim(-1), x.dtype())); }},
};

// The stems from which MXNet makes an operator's names, as in broadcast_sub, _minus_scalar, _RMinusScalar and
// _npi_subtract.
struct Binary {
  std::string_view lower;
  std::string_view camel;
  std::string_view numpy;
  Variable (*apply)(In a, In b);
  std::string_view short_form;
};

Variable modulo(In a, In b) { return where(equal(b, 0), 0, remainder(a, where(equal(b, 0), 1, b))); }

const std::vector<Binary> binaries = {
    {"plus", "Plus", "add", [](In a, In b) { return a + b; }, "add"},
    {"minus", "Minus", "subtract", [](In a, In b) { return a - b; }, "sub"},
    {"mul", "Mul", "multiply", [](In a, In b) { return a * b; }},
    {"div", "Div", "true_divide", [](In a, In b) { return a / b; }},
    {"mod", "Mod", "mod", modulo},
    {"power", "Power", "power", pow},
    {"maximum", "Maximum", "maximum", maximum},
    {"minimum", "Minimum", "minimum", minimum},
    {"hypot", "Hypot", "hypot", [](In a, In b) { return sqrt(square(a) + square(b)); }},
    {"equal", "Equal", "equal", equal},
    {"not_equal", "NotEqual", "not_equal", not_equal},
    {"greater", "Greater", "greater", [](In a, In b) { return a > b; }},
    {"greater_equal", "GreaterEqual", "greater_equal", [](In a, In b) { return a >= b; }},
    {"lesser", "Lesser", "less", [](In a, In b) { return a < b; }},
    {"lesser_equal", "LesserEqual", "less_equal", [](In a, In b) { return a <= b; }},
    {"logical_and", "LogicalAnd", "logical_and", [](In a, In b) { return logical_and(as_truth(a), as_truth(b)); }},
    {"logical_or", "LogicalOr", "logical_or", [](In a, In b) { return logical_or(as_truth(a), as_truth(b)); }},
    {"logical_xor", "LogicalXor", "logical_xor", [](In a, In b) { return not_equal(as_truth(a), as_truth(b)); }},
};

enum class Form : uint8_t { same_sizes, broadcast, scalar_right, scalar_left };

// Floats win over integers, and a wider dtype over a narrower one.
DType promoted(DType a, DType b) {
  if (is_floating(a) != is_floating(b) || a == boolean || b == boolean) return std::max(a, b);
  return size_of(a) >= size_of(b) ? a : b;
}

Variable apply_binary(const Call& call, const Binary& op, Form form, bool is_numpy) {
  const bool has_scalar = form == Form::scalar_right || form == Form::scalar_left;
  DType dtype = call[0].dtype();
  if (is_numpy) {
    dtype = promoted(dtype, !has_scalar ? call[1].dtype() : call.flag("is_int") || is_floating(dtype) ? dtype : f32);
    if (op.lower == "div" && !is_floating(dtype)) dtype = f32;
  }
  Variables x = {call[0], has_scalar ? scalar(call.real("scalar"), dtype) : call[1]};
  if (!has_scalar) x = form == Form::broadcast ? broadcasting(x) : same_sized(x);
  if (form == Form::scalar_left) std::swap(x[0], x[1]);
  return is_numpy ? op.apply(cast(x[0], dtype), cast(x[1], dtype)) : cast(op.apply(x[0], x[1]), dtype);
}

void add_binary(Table& table, const Binary& op) {
  const auto add = [&](const std::string& names, Form form, bool is_numpy) {
    table.add(names, {[&op, form, is_numpy](const Call& call) { return apply_binary(call, op, form, is_numpy); }});
  };
  const std::string_view brief = op.short_form.empty() ? op.lower : op.short_form;
  add(text("_{0} _{1} _{2} elemwise_{2}", op.lower, op.camel, brief), Form::same_sizes, false);
  add(text("broadcast_{} broadcast_{}", op.lower, brief), Form::broadcast, false);
  add(text("_{}_scalar _{}Scalar", op.lower, op.camel), Form::scalar_right, false);
  add(text("_r{}_scalar _R{}Scalar", op.lower, op.camel), Form::scalar_left, false);
  add(text("_npi_{}", op.numpy), Form::broadcast, true);
  add(text("_npi_{}_scalar", op.numpy), Form::scalar_right, true);
  add(text("_npi_r{}_scalar", op.numpy), Form::scalar_left, true);
}

Variable converted(const Call& call) { return cast(call[0], parse_dtype(call.string("dtype"))); }

Variable floats_converted(const Call& call) { return is_floating(call[0].dtype()) ? converted(call) : call[0]; }

Results converted_alike(const Call& call) {
  DType dtype = call[0].dtype();
  for (const Variable& x : call.inputs()) {
    dtype = call.flag("cast_narrow") ? std::min(dtype, x.dtype()) : std::max(dtype, x.dtype());
  }
  Variables outputs;
  for (const Variable& x : call.inputs()) outputs.push_back(cast(x, dtype));
  return outputs;
}

Variable clipped(const Call& call) {
  const DType dtype = call[0].dtype();
  return clip(call[0], scalar(call.real("a_min"), dtype), scalar(call.real("a_max"), dtype));
}

Variable hard_sigmoid(const Call& call) {
  return lowering::hard_sigmoid(call[0], call.real("alpha", 0.2), call.real("beta", 0.5));
}

Variable smooth_l1(const Call& call) {
  const double steepness = call.real("scalar", 1) * call.real("scalar", 1);
  return huber_loss(call[0], zeros_like(call[0]), 1 / steepness) * steepness;
}

Variable sum_of_inputs(const Call& call) { return sum_of(call.inputs()); }

Axes reduced_axes(const Call& call) {
  const size_t rank = call[0].rank();
  Axes listed = call.integers("axis");
  if (listed.empty()) return first_axes(rank);
  if (!call.flag("exclude")) return listed;
  Axes others = first_axes(rank);
  for (const int64_t axis : listed) std::erase(others, normalize_axis(axis, rank));
  return others;
}

// In NumPy's interface an empty tuple is no axis, and not all of them.
Axes numpy_axes(const Call& call) { return call.has("axis") ? call.integers("axis") : first_axes(call[0].rank()); }

template <Variable (*reduce)(In x, const Axes& axes, bool keep_dims), Axes (*axes_of)(const Call& call) = reduced_axes>
Variable reduction(const Call& call) {
  return reduce(cast(call[0], call.dtype("dtype", call[0].dtype())), axes_of(call), call.flag("keepdims"));
}

Variable norm(const Call& call) {
  const double order = call.real("ord", 2);
  const Variable x = cast(call[0], call.dtype("out_dtype", call[0].dtype()));
  return lowering::lp_root(sum(lowering::lp_power(x, order), reduced_axes(call), call.flag("keepdims")), order);
}

// It contracts the last axis of a with the first of b; a transposed operand offers its other end.
Variable dot(const Call& call) {
  const Variable a = call.flag("transpose_a") ? move_axis(call[0], 0, -1) : call[0];
  const Variable b = call.flag("transpose_b") ? move_axis(call[1], -1, 0) : call[1];
  const Variables both = same_sized({as_rows(move_axis(a, -1, 0)), as_rows(b)}, 1);
  const Dims dims = joined(dims_between(a.dims(), 0, a.rank() - 1), dims_between(b.dims(), 1, b.rank()));
  return reshape(matmul(transpose(both[0]), both[1]), dims);
}

Variable batch_dot(const Call& call) {
  const Variable a = call.flag("transpose_a") ? transpose(call[0]) : call[0];
  const Variable b = call.flag("transpose_b") ? transpose(call[1]) : call[1];
  expect_min_rank(a, 2, "the first input");
  const Variable y = matmul(a, agreed(b, joined(dims_between(a.dims(), 0, a.rank() - 2), {a.dim(-1), b.dim(-1)})));
  if (call.integer("axis", -2) != -2) fail("only the matrices in the last two axes can be multiplied");
  return call.has("alpha") ? y * call.real("alpha") : y;
}

Variable numpy_matmul(const Call& call) {
  return matmul(call[0], agreed(call[1], call[1].rank() == 1 ? 0 : -2, call[0].dim(-1)));
}

Variable numpy_dot(const Call& call) {
  if (call[1].rank() > 2) fail("a second input of more than two axes is not supported");
  return numpy_matmul(call);
}

}  // namespace

void add_arithmetic(Table& table) {
  for (const Unary& op : unaries) table.add(op.names, {[&op](const Call& call) { return op.apply(call[0]); }});
  for (const Binary& op : binaries) add_binary(table, op);
  table.add("Cast cast _npi_cast _npx_cast", {converted, "i"});
  table.add("amp_cast _npi_amp_cast", {floats_converted, "i"});
  table.add("amp_multicast _npi_amp_multicast", {converted_alike, "i"});
  table.add("clip _npi_clip", {clipped});
  table.add("hard_sigmoid", {hard_sigmoid});
  table.add("smooth_l1 _npx_smooth_l1", {smooth_l1});
  table.add("add_n ElementWiseSum", {sum_of_inputs});
  table.add("sum sum_axis", {reduction<sum>});
  table.add("mean", {reduction<mean>});
  table.add("prod", {reduction<prod>});
  table.add("max max_axis", {reduction<max>});
  table.add("min min_axis", {reduction<min>});
  table.add("_np_sum _npi_sum", {reduction<sum, numpy_axes>});
  table.add("_npi_mean", {reduction<mean, numpy_axes>});
  table.add("_np_prod _npi_prod", {reduction<prod, numpy_axes>});
  table.add("_np_max _npi_max", {reduction<max, numpy_axes>});
  table.add("_np_min _npi_min", {reduction<min, numpy_axes>});
  table.add("norm", {norm});
  table.add("dot", {dot});
  table.add("batch_dot _npx_batch_dot _linalg_gemm2", {batch_dot});
  table.add("_npi_matmul", {numpy_matmul});
  table.add("_np_dot _npi_dot", {numpy_dot});
}

}  // namespace weft::mxnet
