#include "weft/graph/scalar_op.h"

#include <array>
#include <numbers>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"

namespace weft {
namespace {

// In the order of the enumerators.
constexpr auto infos = std::to_array<ScalarInfo>({
    {"copy", 1, Domain::any},
    {"cast", 1, Domain::any},
    {"negate", 1, Domain::numbers},
    {"abs", 1, Domain::numbers},
    {"sign", 1, Domain::numbers},
    {"relu", 1, Domain::numbers},
    {"floor", 1, Domain::floats},
    {"ceil", 1, Domain::floats},
    {"round", 1, Domain::floats},
    {"sqrt", 1, Domain::floats},
    {"rsqrt", 1, Domain::floats},
    {"exp", 1, Domain::floats},
    {"expm1", 1, Domain::floats},
    {"log", 1, Domain::floats},
    {"log1p", 1, Domain::floats},
    {"sin", 1, Domain::floats},
    {"cos", 1, Domain::floats},
    {"tan", 1, Domain::floats},
    {"asin", 1, Domain::floats},
    {"acos", 1, Domain::floats},
    {"atan", 1, Domain::floats},
    {"sinh", 1, Domain::floats},
    {"cosh", 1, Domain::floats},
    {"tanh", 1, Domain::floats},
    {"sigmoid", 1, Domain::floats},
    {"erf", 1, Domain::floats},
    {"logical_not", 1, Domain::booleans},
    {"add", 2, Domain::numbers},
    {"subtract", 2, Domain::numbers},
    {"multiply", 2, Domain::numbers},
    {"divide", 2, Domain::numbers},
    {"remainder", 2, Domain::numbers},
    {"power", 2, Domain::numbers},
    {"maximum", 2, Domain::any},
    {"minimum", 2, Domain::any},
    {"if_positive", 2, Domain::numbers},
    {"equal", 2, Domain::any, true},
    {"not_equal", 2, Domain::any, true},
    {"less", 2, Domain::any, true},
    {"less_equal", 2, Domain::any, true},
    {"logical_and", 2, Domain::booleans},
    {"logical_or", 2, Domain::booleans},
    {"select", 3, Domain::any},
});
static_assert(infos.size() == scalar_op_count);

ScalarOp scalar_of(const Node& node) { return node.op->scalar.value_or(ScalarOp::copy); }

Types infer_elementwise(const Node& node) {
  const ScalarOp op = scalar_of(node);
  const ScalarInfo& info = info_of(op);
  expect_inputs(node, info.arity);
  if (op == ScalarOp::select) expect_dtype(node.inputs[0], boolean, "the condition");

  const Variable& first = node.inputs[op == ScalarOp::select ? 1 : 0];
  const Variable& last = node.inputs.back();
  if (first.dtype() != last.dtype()) {
    fail("expected operands of one dtype, but got {} and {}; convert one with `cast`", first.type(), last.type());
  }
  expect_domain(first, info.domain, "the operand");

  Dims dims = node.inputs[0].dims();
  for (size_t i = 1; i < info.arity; ++i) dims = broadcast_dims(dims, node.inputs[i].dims());
  if (op == ScalarOp::cast) return result(node.attributes.dtype(), std::move(dims));
  return result(info.compares ? boolean : first.dtype(), std::move(dims));
}

Variable unary_gradient(ScalarOp op, const Variable& x, const Variable& y, const Variable& dy) {
  switch (op) {
    case ScalarOp::copy: return dy;
    case ScalarOp::cast: return cast(dy, x.dtype());
    case ScalarOp::negate: return -dy;
    case ScalarOp::abs: return dy * sign(x);
    case ScalarOp::relu: return apply(ScalarOp::if_positive, {y, dy});
    case ScalarOp::sqrt: return dy * 0.5 / y;
    case ScalarOp::rsqrt: return dy * -0.5 * y * y * y;
    case ScalarOp::exp: return dy * y;
    case ScalarOp::expm1: return dy * exp(x);
    case ScalarOp::log: return dy / x;
    case ScalarOp::log1p: return dy / (1 + x);
    case ScalarOp::sin: return dy * cos(x);
    case ScalarOp::cos: return -(dy * sin(x));
    case ScalarOp::tan: return dy * (1 + square(y));
    case ScalarOp::asin: return dy * rsqrt(1 - square(x));
    case ScalarOp::acos: return -(dy * rsqrt(1 - square(x)));
    case ScalarOp::atan: return dy / (1 + square(x));
    case ScalarOp::sinh: return dy * cosh(x);
    case ScalarOp::cosh: return dy * sinh(x);
    case ScalarOp::tanh: return dy * (1 - square(y));
    case ScalarOp::sigmoid: return dy * (y * (1 - y));
    case ScalarOp::erf: return dy * (exp(-square(x)) * (2 * std::numbers::inv_sqrtpi));
    default: return {};  // Constant between its steps.
  }
}

// The gradient of `mine`, an operand of a maximum or minimum that it `lost` or not.
Variable share_unless(const Variable& lost, const Variable& mine, const Variable& other, const Variable& dy) {
  return where(lost, 0, where(equal(mine, other), dy * 0.5, dy));
}

Variable left_gradient(ScalarOp op, const Variable& a, const Variable& b, const Variable& dy) {
  switch (op) {
    case ScalarOp::add:
    case ScalarOp::subtract:
    case ScalarOp::remainder: return dy;
    case ScalarOp::multiply: return dy * b;
    case ScalarOp::divide: return dy / b;
    // The guard keeps 0^0 from giving 0 * infinity.
    case ScalarOp::power: return dy * (b * pow(a, where(equal(b, 0), 0, b - 1)));
    case ScalarOp::maximum: return share_unless(a < b, a, b, dy);
    case ScalarOp::minimum: return share_unless(a > b, a, b, dy);
    default: return {};
  }
}

Variable right_gradient(ScalarOp op, const Variable& a, const Variable& b, const Variable& y, const Variable& dy) {
  switch (op) {
    case ScalarOp::add:
    case ScalarOp::multiply:
    case ScalarOp::maximum:
    case ScalarOp::minimum: return left_gradient(op, b, a, dy);
    case ScalarOp::subtract: return -dy;
    case ScalarOp::divide: return -(dy / b * y);
    case ScalarOp::remainder: return dy * round((y - a) / b);
    case ScalarOp::power: return dy * (y * log(where(equal(a, 0), 1, a)));
    case ScalarOp::if_positive: return apply(ScalarOp::if_positive, {a, dy});
    default: return {};
  }
}

// In the shape of the result.
Variable operand_gradient(const Backward& backward, size_t index) {
  const ScalarOp op = scalar_of(backward.node);
  const Variables& x = backward.inputs;
  const Variable& y = backward.outputs[0];
  const Variable& dy = backward.seed();
  if (op == ScalarOp::select) return index == 1 ? where(x[0], dy, 0) : where(x[0], 0, dy);
  if (x.size() == 1) return unary_gradient(op, x[0], y, dy);
  return index == 0 ? left_gradient(op, x[0], x[1], dy) : right_gradient(op, x[0], x[1], y, dy);
}

Variables elementwise_gradient(const Backward& backward) {
  Variables gradients(backward.inputs.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!backward.needs[i]) continue;
    if (const Variable full = operand_gradient(backward, i)) gradients[i] = sum_to(full, backward.inputs[i].dims());
  }
  return gradients;
}

std::array<const Op*, scalar_op_count> define_elementwise() {
  std::array<const Op*, scalar_op_count> defined = {};
  for (size_t i = 0; i < scalar_op_count; ++i) {
    defined[i] = &define({.name = infos[i].name,
                          .infer = infer_elementwise,
                          .gradient = elementwise_gradient,
                          .scalar = static_cast<ScalarOp>(i)});
  }
  return defined;
}

const auto elementwise_ops = define_elementwise();

}  // namespace

const ScalarInfo& info_of(ScalarOp op) { return infos.at(static_cast<size_t>(op)); }

const Op& op_of(ScalarOp op) { return *elementwise_ops.at(static_cast<size_t>(op)); }

bool contains(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::numbers: return dtype != boolean;
    case Domain::floats: return is_floating(dtype);
    case Domain::booleans: return dtype == boolean;
    default: return true;
  }
}

}  // namespace weft
