// Elementwise arithmetic, comparisons and logic.

#include <cmath>

#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

template <Variable (*function)(const Operand&)>
Variables unary(Call& call) {
  return {function(call.input(0))};
}

template <Variable (*function)(const Variable&)>
Variables composed(Call& call) {
  return {function(call.input(0))};
}

// Before opset 7, attributes say that the second operand broadcasts, and at which axis it starts.
Variables operand_pair(Call& call) {
  const Variable a = call.input(0);
  const Variable b = call.input(1);
  if (call.opset() >= 7 || !call.flag("broadcast") || !call.has("axis")) return broadcastable({a, b});
  const size_t end = normalize_axis(call.integer("axis"), a.rank()) + b.rank();
  if (end > a.rank()) fail("expected {} to fit into {} from axis {}", b.type(), a.type(), call.integer("axis"));
  return broadcastable({a, reshape(b, joined(b.dims(), Dims(a.rank() - end, 1)))});
}

template <Variable (*function)(const Operand&, const Operand&)>
Variables binary(Call& call) {
  const Variables x = operand_pair(call);
  return {function(x[0], x[1])};
}

template <Variable (*function)(const Operand&, const Operand&)>
Variables variadic(Call& call) {
  Variable total = call.input(0);
  for (size_t i = 1; i < call.input_count(); ++i) {
    const Variables x = broadcastable({total, call.input(i)});
    total = function(x[0], x[1]);
  }
  return {total};
}

Variables lower_mean(Call& call) { return {variadic<(operator+)>(call)[0] / call.input_count()}; }

Variables lower_reciprocal(Call& call) { return {1 / call.input(0)}; }

// The exponents of normalizations and activations have vector loops this way. Null for any other.
Variable common_power(const Variable& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;
  if (!is_floating(x.dtype())) return {};
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  return exponent == -1 ? 1 / x : Variable();
}

Variables lower_pow(Call& call) {
  const Variables x = operand_pair(call);
  const DType dtype = x[0].dtype();
  if (const auto exponent = known_number(call, 1); exponent && x[1].rank() <= x[0].rank()) {
    if (const Variable y = common_power(widen(x[0]), *exponent)) return {cast(y, dtype)};
  }
  DType common = arithmetic_type(dtype);
  if (is_integer(dtype) && x[1].dtype() != dtype) common = is_floating(x[1].dtype()) ? f64 : i64;
  return {cast(pow(cast(x[0], common), cast(x[1], common)), dtype)};
}

Variables lower_mod(Call& call) {
  const Variables x = operand_pair(call);
  return {call.flag("fmod") ? lowering::truncated_remainder(x[0], x[1]) : remainder(x[0], x[1])};
}

// Null if there is none.
Variable clip_bound(Call& call, size_t index, std::string_view name) {
  if (call.opset() >= 11) return optional_scalar(call, index);
  // Exporters write the greatest float32 for no bound, which is infinite as a float16.
  return call.has(name) ? cast(Operand(call.real(name)), call.input(0).dtype()) : Variable();
}

Variables lower_clip(Call& call) {
  Variable x = call.input(0);
  if (const Variable low = clip_bound(call, 1, "min")) x = maximum(x, low);
  if (const Variable high = clip_bound(call, 2, "max")) x = minimum(x, high);
  return {x};
}

Variables lower_is_inf(Call& call) {
  const Variable x = call.input(0);
  const bool finds_positive = call.flag("detect_positive", true);
  const bool finds_negative = call.flag("detect_negative", true);
  if (finds_positive != finds_negative) return {equal(x, finds_positive ? HUGE_VAL : -HUGE_VAL)};
  return {finds_positive ? equal(abs(x), HUGE_VAL) : full({boolean, x.dims()}, 0)};
}

Variables lower_where(Call& call) {
  const Variables x = broadcastable({call.input(0), call.input(1), call.input(2)});
  return {where(x[0], x[1], x[2])};
}

const Family arithmetic("Arithmetic", {{"Abs", unary<abs>},
                                       {"Add", binary<(operator+)>},
                                       {"Ceil", unary<ceil>},
                                       {"Clip", lower_clip},
                                       {"Div", binary<(operator/)>},
                                       {"Floor", unary<floor>},
                                       {"Max", variadic<maximum>},
                                       {"Mean", lower_mean},
                                       {"Min", variadic<minimum>},
                                       {"Mod", lower_mod, 10},
                                       {"Mul", binary<(operator*)>},
                                       {"Neg", unary<(operator-)>},
                                       {"Pow", lower_pow},
                                       {"Reciprocal", lower_reciprocal},
                                       {"Round", unary<round>, 11},
                                       {"Sign", unary<sign>, 9},
                                       {"Sub", binary<(operator-)>},
                                       {"Sum", variadic<(operator+)>}});

const Family functions("Mathematical functions", {{"Acos", unary<acos>, 7},
                                                  {"Acosh", composed<lowering::acosh>, 9},
                                                  {"Asin", unary<asin>, 7},
                                                  {"Asinh", composed<lowering::asinh>, 9},
                                                  {"Atan", unary<atan>, 7},
                                                  {"Atanh", composed<lowering::atanh>, 9},
                                                  {"Cos", unary<cos>, 7},
                                                  {"Cosh", unary<cosh>, 9},
                                                  {"Erf", unary<erf>, 9, "Integers"},
                                                  {"Exp", unary<exp>},
                                                  {"Expm1", unary<expm1>, 29},
                                                  {"Log", unary<log>},
                                                  {"Log1p", unary<log1p>, 29},
                                                  {"Sin", unary<sin>, 7},
                                                  {"Sinh", unary<sinh>, 9},
                                                  {"Sqrt", unary<sqrt>},
                                                  {"Tan", unary<tan>, 7},
                                                  {"Tanh", unary<tanh>}});

const Family logic("Comparisons and logic", {{"And", binary<logical_and>},
                                             {"Equal", binary<equal>},
                                             {"Greater", binary<(operator>)>},
                                             {"GreaterOrEqual", binary<(operator>=)>, 12},
                                             {"IsInf", lower_is_inf, 10},
                                             {"IsNaN", unary<is_nan>, 9},
                                             {"Less", binary<(operator<)>},
                                             {"LessOrEqual", binary<(operator<=)>, 12},
                                             {"Not", unary<logical_not>},
                                             {"Or", binary<logical_or>},
                                             {"Where", lower_where, 9},
                                             {"Xor", binary<not_equal>}});

}  // namespace
}  // namespace weft::onnx_import
