#include <cmath>
#include <map>

#include "weft/graph/ops/building.h"
#include "weft/graph/passes/patterns.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

// Empty for an operation that ONNX lacks.
std::string_view op_type_of(ScalarOp op) {
  static const std::map<std::string_view, std::string_view> op_types = {
      {"negate", "Neg"},      {"abs", "Abs"},         {"sign", "Sign"},   {"relu", "Relu"},
      {"floor", "Floor"},     {"ceil", "Ceil"},       {"round", "Round"}, {"sqrt", "Sqrt"},
      {"exp", "Exp"},         {"log", "Log"},         {"sin", "Sin"},     {"cos", "Cos"},
      {"tan", "Tan"},         {"asin", "Asin"},       {"acos", "Acos"},   {"atan", "Atan"},
      {"sinh", "Sinh"},       {"cosh", "Cosh"},       {"tanh", "Tanh"},   {"sigmoid", "Sigmoid"},
      {"erf", "Erf"},         {"logical_not", "Not"}, {"add", "Add"},     {"subtract", "Sub"},
      {"multiply", "Mul"},    {"divide", "Div"},      {"power", "Pow"},   {"maximum", "Max"},
      {"minimum", "Min"},     {"equal", "Equal"},     {"less", "Less"},   {"less_equal", "LessOrEqual"},
      {"logical_and", "And"}, {"logical_or", "Or"},   {"select", "Where"}};
  const auto found = op_types.find(info_of(op).name);
  return found == op_types.end() ? std::string_view() : found->second;
}

// Runtimes fail or trap where Weft gives 0 for a divisor of 0, and wraps for the least integer over -1.
Variable integer_division(const Type& type, const Variable& a, const Variable& b, bool is_remainder) {
  const std::string_view op_type = is_remainder ? "Mod" : "Div";
  if (literal_of(b) > 0) return onnx_value(op_type, {a, b}, type);
  const Variable is_factor = type.dtype <= i64 ? logical_or(equal(b, 0), equal(b, -1)) : equal(b, 0);
  const Variable result = onnx_value(op_type, {a, where(is_factor, 1, b)}, type);
  return is_remainder ? result : result * where(is_factor, b, 1);
}

// ONNX's remainder of floats has the sign of the dividend.
Variable float_remainder(const Type& type, const Variable& a, const Variable& b) {
  const Variable rest = onnx_value("Mod", {a, b}, type, {{"fmod", int64_t{1}}});
  return where(sign(rest) * sign(b) < 0, rest + b, rest);
}

// The rounding of 1 + x cancels in the quotient.
Variable accurate_log1p(const Variable& x) {
  const Variable sum = x + 1;
  return where(logical_or(equal(sum, 1), equal(sum, HUGE_VAL)), x, log(sum) * (x / (sum - 1)));
}

// ONNX leaves open what becomes of a float that does not fit. In Weft it saturates, and NaN gives 0.
Variable saturating_cast(const Variable& x, const Type& type) {
  const Variable least = extreme_value(type.dtype, false);
  const Variable greatest = extreme_value(type.dtype, true);
  const double low = least.value().item();
  const double high = greatest.value().item();
  const Variable fitting = where(logical_and(x > low, x < high), x, 0);
  return where(x >= high, greatest, where(x <= low, least, onnx_value("Cast", {fitting}, type, {{"to", type.dtype}})));
}

// Null for an operation that needs no formula. Results may have a wider dtype.
Variable formula_for(const Node& node, const Variables& inputs) {
  const Variable& x = inputs[0];
  const Variable& y = inputs.back();
  const Type& type = node.types[0];
  switch (*node.op->scalar) {
    case ScalarOp::copy: return x;
    case ScalarOp::cast:
      return is_floating(x.dtype()) && is_integer(type.dtype) ? saturating_cast(widen(x), type) : Variable();
    case ScalarOp::relu: return is_floating(type.dtype) ? Variable() : maximum(x, 0);
    case ScalarOp::rsqrt: return 1 / sqrt(widen(x));
    case ScalarOp::expm1: return tanh(widen(x) / 2) * (exp(widen(x)) + 1);
    case ScalarOp::log1p: return accurate_log1p(widen(x));
    // ONNX Runtime has these three only in float32.
    case ScalarOp::tan: return type.dtype == f64 ? sin(x) / cos(x) : Variable();
    case ScalarOp::sinh: return type.dtype == f64 ? tanh(x) * cosh(x) : Variable();
    case ScalarOp::cosh: return type.dtype == f64 ? (exp(x) + exp(-x)) / 2 : Variable();
    case ScalarOp::divide: return is_floating(type.dtype) ? Variable() : integer_division(type, x, y, false);
    case ScalarOp::remainder:
      return is_floating(type.dtype) ? float_remainder(type, x, y) : integer_division(type, x, y, true);
    case ScalarOp::if_positive: return where(x > 0, y, 0);
    case ScalarOp::not_equal: return logical_not(equal(x, y));
    case ScalarOp::equal:
    case ScalarOp::less:
    case ScalarOp::less_equal: return x.dtype() == boolean ? apply(*node.op, {cast(x, i32), cast(y, i32)}) : Variable();
    case ScalarOp::select: return type.dtype == boolean ? where(x, cast(inputs[1], i32), cast(y, i32)) : Variable();
    default: return {};
  }
}

}  // namespace

std::optional<Variables> translate_elementwise(const Node& node, const Variables& inputs) {
  if (!node.op->scalar) return std::nullopt;
  if (const Variable formula = formula_for(node, inputs)) return Variables{cast(formula, node.types[0].dtype)};
  const std::string_view op_type = op_type_of(*node.op->scalar);
  return op_type.empty() ? std::nullopt : std::optional(onnx_node(op_type, inputs, node.types));
}

}  // namespace weft::onnx_export
