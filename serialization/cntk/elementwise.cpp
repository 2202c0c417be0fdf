// Operators that work on each element. Where CNTK guards a function against its poles, so do these.

#include "weft/serialization/lowering/elementwise.h"

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/call.h"

namespace weft::cntk {
namespace {

Operator elementwise(std::string_view name, size_t count, const std::function<Variable(const Variables&)>& formula) {
  const auto lower = [formula](const Call& call) {
    Variables operands;
    bool has_rows = false;
    for (const Samples& operand : aligned(call.operands)) {
      operands.push_back(operand.data);
      has_rows = has_rows || operand.has_rows;
    }
    return Results{{cast(formula(operands), call.dtype()), has_rows}};
  };
  return {.name = name, .least_inputs = count, .most_inputs = count, .lower = lower, .is_elementwise = true};
}

Operator unary(std::string_view name, const std::function<Variable(const Variable&)>& formula) {
  return elementwise(name, 1, [formula](const Variables& x) { return formula(x[0]); });
}

Operator unary(std::string_view name, ScalarOp op) {
  return unary(name, [op](const Variable& x) { return apply(op, {x}); });
}

Operator binary(std::string_view name, Variable (*formula)(const Operand&, const Operand&)) {
  return elementwise(name, 2, [formula](const Variables& x) { return formula(x[0], x[1]); });
}

Variable identity(const Variable& x) { return x; }

Variable guarded_log(const Variable& x) {
  const Variable wide = widen(x);
  const Variable is_tiny = wide < double{1e-37F};
  return where(is_tiny, double{-85.1F}, log(where(is_tiny, 1, wide)));
}

Variable guarded_reciprocal(const Variable& x) {
  const Variable is_zero = equal(x, 0);
  return where(is_zero, 0, 1 / where(is_zero, 1, x));
}

// 0 to any other power than 0 is 0, and a base that is not positive gives the exponent no gradient.
Variable guarded_pow(const Operand& base, const Operand& exponent) {
  const Variable is_pole = logical_and(equal(base, 0), exponent < 0);
  return where(is_pole, 0, pow(where(is_pole, 1, base), where(base > 0, exponent, stop_gradient(exponent))));
}

Variable log_plus(const Operand& a, const Operand& b) {
  // Equal infinities have no difference.
  return maximum(a, b) + softplus_less_relu(where(equal(a, b), 0, a - b));
}

Variable straight_through(const Variable& x) {
  const auto gradient = [](const Variables& inputs, const Variable&, const Variable& dy) {
    return Variables{where(abs(inputs[0]) <= 1, dy, 0)};
  };
  return custom_gradient(cast(where(x <= 0, -1, 1), x.dtype()), {x}, gradient);
}

// The limits get no gradient, and `x` gets all of it at a limit.
Variable clipped(const Variables& x) {
  return where(x[0] < x[1], stop_gradient(x[1]), where(x[0] > x[2], stop_gradient(x[2]), x[0]));
}

Results converted(const Call& call) {
  return {call[0].with(cast(call[0].data, dtype_of_code(call.attributes["newDataType"].integer())))};
}

Results filled(const Call& call) {
  const Variable sample = full({call.dtype(), call[0].sample_dims()}, call.attributes["fillValue"].number());
  return {Samples{sample}.laid_over(call[0])};
}

}  // namespace

Operators elementwise_operators() {
  return {
      unary("Negate", [](const Variable& x) { return -x; }),
      unary("Sigmoid", ScalarOp::sigmoid),
      unary("StableSigmoid", ScalarOp::sigmoid),
      unary("Tanh", ScalarOp::tanh),
      unary("ReLU", ScalarOp::relu),
      unary("ELU", [](const Variable& x) { return elu(x); }),
      unary("Exp", ScalarOp::exp),
      unary("Log", guarded_log),
      unary("Sqrt", [](const Variable& x) { return sqrt(where(x < 0, 0, x)); }),
      unary("Floor", ScalarOp::floor),
      unary("Abs", ScalarOp::abs),
      unary("Reciprocal", guarded_reciprocal),
      unary("Sin", ScalarOp::sin),
      unary("Cos", ScalarOp::cos),
      unary("Tan", ScalarOp::tan),
      unary("Asin", ScalarOp::asin),
      unary("Acos", ScalarOp::acos),
      unary("Atan", ScalarOp::atan),
      unary("Sinh", ScalarOp::sinh),
      unary("Cosh", ScalarOp::cosh),
      unary("Asinh", lowering::asinh),
      unary("Atanh", lowering::atanh),
      unary("Pass", identity),
      unary("NoOp", identity),
      unary("LabelsToGraph", identity),
      unary("StopGradient", stop_gradient),
      unary("StraightThrough", straight_through),
      binary("Plus", operator+),
      binary("Minus", operator-),
      binary("ElementTimes", operator*),
      binary("Pow", guarded_pow),
      binary("LogPlus", log_plus),
      binary("Equal", equal),
      binary("NotEqual", not_equal),
      binary("Less", operator<),
      binary("LessEqual", operator<=),
      binary("Greater", operator>),
      binary("GreaterEqual", operator>=),
      elementwise("Clip", 3, clipped),
      elementwise("Select", 3, [](const Variables& x) { return where(not_equal(x[0], 0), x[1], x[2]); }),
      {"Cast", 1, 1, converted},
      {"ConstantOp", 1, 1, filled},
  };
}

}  // namespace weft::cntk
