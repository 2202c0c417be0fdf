#include "weft/graph/ops/math.h"

#include <limits>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"

namespace weft {
namespace {

// The dtype of a number that has no variable beside it.
DType dtype_alone(ScalarOp op, const Operand& number) {
  const Domain domain = info_of(op).domain;
  if (domain == Domain::booleans) return boolean;
  return domain == Domain::floats || is_floating(number.dtype()) ? f32 : i64;
}

Variable unary(ScalarOp op, const Operand& x) {
  const CallSite site(info_of(op).name, x);
  return apply(op, {x.is_number() ? as_dtype(x, dtype_alone(op, x)) : Variable(x)});
}

Variable binary(ScalarOp op, const Operand& a, const Operand& b) {
  const CallSite site(info_of(op).name, a);
  return apply(op, in_one_dtype(a, b));
}

}  // namespace

Variable cast(const Operand& x, DType dtype) {
  const CallSite site("cast", x);
  if (x.dtype() == dtype) return x;
  return apply(op_of(ScalarOp::cast), {x}, {{"dtype", dtype}});
}

Variable operator-(const Operand& x) { return unary(ScalarOp::negate, x); }
Variable operator+(const Operand& a, const Operand& b) { return binary(ScalarOp::add, a, b); }
Variable operator-(const Operand& a, const Operand& b) { return binary(ScalarOp::subtract, a, b); }
Variable operator*(const Operand& a, const Operand& b) { return binary(ScalarOp::multiply, a, b); }
Variable operator/(const Operand& a, const Operand& b) { return binary(ScalarOp::divide, a, b); }
Variable remainder(const Operand& a, const Operand& b) { return binary(ScalarOp::remainder, a, b); }
Variable maximum(const Operand& a, const Operand& b) { return binary(ScalarOp::maximum, a, b); }
Variable minimum(const Operand& a, const Operand& b) { return binary(ScalarOp::minimum, a, b); }

Variable pow(const Operand& a, const Operand& b) {
  const CallSite site("pow", a);
  if (!a.is_number() && b.is_number() && b.value().item() == 2) return square(a);
  return binary(ScalarOp::power, a, b);
}

Variable clip(const Operand& x, const Operand& low, const Operand& high) {
  const CallSite site("clip", x);
  return minimum(maximum(x, low), high);
}

Variable equal(const Operand& a, const Operand& b) { return binary(ScalarOp::equal, a, b); }
Variable not_equal(const Operand& a, const Operand& b) { return binary(ScalarOp::not_equal, a, b); }
Variable operator<(const Operand& a, const Operand& b) { return binary(ScalarOp::less, a, b); }
Variable operator<=(const Operand& a, const Operand& b) { return binary(ScalarOp::less_equal, a, b); }

Variable operator>(const Operand& a, const Operand& b) {
  const CallSite site("greater", a);
  return b < a;
}

Variable operator>=(const Operand& a, const Operand& b) {
  const CallSite site("greater_equal", a);
  return b <= a;
}

Variable is_nan(const Operand& x) {
  const CallSite site("is_nan", x);
  return not_equal(x, x);
}

Variable is_finite(const Operand& x) {
  const CallSite site("is_finite", x);
  if (!is_floating(x.dtype())) return full({boolean, x.dims()}, 1);
  return abs(x) < std::numeric_limits<double>::infinity();
}

Variable logical_not(const Operand& x) { return unary(ScalarOp::logical_not, x); }
Variable logical_and(const Operand& a, const Operand& b) { return binary(ScalarOp::logical_and, a, b); }
Variable logical_or(const Operand& a, const Operand& b) { return binary(ScalarOp::logical_or, a, b); }

Variable where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const CallSite site("where", condition);
  const Variables choices = in_one_dtype(if_true, if_false);
  return apply(ScalarOp::select, {as_dtype(condition, boolean), choices[0], choices[1]});
}

Variable square(const Operand& x) {
  const CallSite site("square", x);
  return x * x;
}

Variable abs(const Operand& x) { return unary(ScalarOp::abs, x); }
Variable sign(const Operand& x) { return unary(ScalarOp::sign, x); }
Variable relu(const Operand& x) { return unary(ScalarOp::relu, x); }
Variable floor(const Operand& x) { return unary(ScalarOp::floor, x); }
Variable ceil(const Operand& x) { return unary(ScalarOp::ceil, x); }
Variable round(const Operand& x) { return unary(ScalarOp::round, x); }
Variable sqrt(const Operand& x) { return unary(ScalarOp::sqrt, x); }
Variable rsqrt(const Operand& x) { return unary(ScalarOp::rsqrt, x); }
Variable exp(const Operand& x) { return unary(ScalarOp::exp, x); }
Variable expm1(const Operand& x) { return unary(ScalarOp::expm1, x); }
Variable log(const Operand& x) { return unary(ScalarOp::log, x); }
Variable log1p(const Operand& x) { return unary(ScalarOp::log1p, x); }
Variable sin(const Operand& x) { return unary(ScalarOp::sin, x); }
Variable cos(const Operand& x) { return unary(ScalarOp::cos, x); }
Variable tan(const Operand& x) { return unary(ScalarOp::tan, x); }
Variable asin(const Operand& x) { return unary(ScalarOp::asin, x); }
Variable acos(const Operand& x) { return unary(ScalarOp::acos, x); }
Variable atan(const Operand& x) { return unary(ScalarOp::atan, x); }
Variable sinh(const Operand& x) { return unary(ScalarOp::sinh, x); }
Variable cosh(const Operand& x) { return unary(ScalarOp::cosh, x); }
Variable tanh(const Operand& x) { return unary(ScalarOp::tanh, x); }
Variable sigmoid(const Operand& x) { return unary(ScalarOp::sigmoid, x); }
Variable erf(const Operand& x) { return unary(ScalarOp::erf, x); }

}  // namespace weft
