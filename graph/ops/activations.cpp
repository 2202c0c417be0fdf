#include "weft/graph/ops/activations.h"

#include <numbers>

#include "weft/graph/initializer.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

Types infer_softmax(const Node& node) {
  expect_inputs(node, 1);
  expect_min_rank(node.inputs[0], 1, "x");
  expect_domain(node.inputs[0], Domain::floats);
  return {node.inputs[0].type()};
}

Variable row_sum(const Variable& x) { return sum(x, {-1}, true); }

// The logits less their maximum, so that no exponential overflows.
Variable shifted_logits(const Node& node) {
  const Variable x = widen(node.inputs[0]);
  return x - max(x, {-1}, true);
}

Variables decompose_softmax(const Node& node) {
  const Variable powers = exp(shifted_logits(node));
  return {cast(powers / row_sum(powers), node.types[0].dtype)};
}

Variables decompose_log_softmax(const Node& node) {
  const Variable shifted = shifted_logits(node);
  return {cast(shifted - log(row_sum(exp(shifted))), node.types[0].dtype)};
}

Variables softmax_gradient(const Backward& backward) {
  const Variable y = widen(backward.outputs[0]);
  const Variable dy = widen(backward.seed());
  return {cast(y * (dy - row_sum(dy * y)), backward.seed().dtype())};
}

Variables log_softmax_gradient(const Backward& backward) {
  const Variable dy = widen(backward.seed());
  const Variable total = row_sum(dy);
  return {cast(dy - exp(widen(backward.outputs[0])) * total, backward.seed().dtype())};
}

Variable along(const Op& op, const Operand& x, int64_t axis) {
  const CallSite site(op.name, x);
  return move_axis(apply(op, {move_axis(x, axis, -1)}), -1, axis);
}

// Rounds once, at the end, when `x` is a 16-bit float.
template <class Formula>
Variable activate(std::string_view call, const Operand& x, const Formula& formula) {
  const CallSite site(call, x);
  const Variable value = as_dtype(x, f32);
  checking([&] { expect_domain(value, Domain::floats); });
  return cast(formula(widen(value)), value.dtype());
}

}  // namespace

const Op& op::softmax =
    define({.name = "softmax", .infer = infer_softmax, .gradient = softmax_gradient, .decompose = decompose_softmax});
const Op& op::log_softmax = define({.name = "log_softmax",
                                    .infer = infer_softmax,
                                    .gradient = log_softmax_gradient,
                                    .decompose = decompose_log_softmax});

Variable softmax(const Operand& x) { return softmax(x, -1); }
Variable softmax(const Operand& x, int64_t axis) { return along(op::softmax, x, axis); }
Variable log_softmax(const Operand& x) { return log_softmax(x, -1); }
Variable log_softmax(const Operand& x, int64_t axis) { return along(op::log_softmax, x, axis); }

Variable gelu(const Operand& x) {
  return activate("gelu", x, [](const Variable& z) { return z * (erf(z * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5); });
}

Variable silu(const Operand& x) {
  return activate("silu", x, [](const Variable& z) { return z * sigmoid(z); });
}

Variable softplus_less_relu(const Variable& x) {
  // Unlike `abs`, the selection leaves every derivative at zero right.
  return log1p(exp(where(x > 0, -x, x)));
}

Variable softplus(const Operand& x) {
  return activate("softplus", x, [](const Variable& z) { return softplus_less_relu(z) + relu(z); });
}

Variable leaky_relu(const Operand& x) { return leaky_relu(x, 0.01); }

Variable leaky_relu(const Operand& x, double slope) {
  return activate("leaky_relu", x, [&](const Variable& z) { return where(z > 0, z, z * slope); });
}

Variable elu(const Operand& x) { return elu(x, 1); }

Variable elu(const Operand& x, double alpha) {
  return activate("elu", x, [&](const Variable& z) {
    // The branch that is not taken must not overflow, or its gradient would be 0 * infinity.
    const Variable is_positive = z > 0;
    return where(is_positive, z, expm1(where(is_positive, 0, z)) * alpha);
  });
}

Variable dropout(const Operand& x, double rate) { return dropout(x, rate, next_seed()); }

Variable dropout(const Operand& x, double rate, uint64_t stream) {
  const CallSite site("dropout", x);
  checking([&] { expect_domain(x, Domain::floats); });
  const bool is_valid = rate >= 0 && rate < 1;
  if (!is_valid) reject("expected a rate in [0, 1), but got {}", rate);
  if (rate == 0) return x;
  const Variable is_kept = random_stream(x.dims(), stream) >= rate;
  return by_mode(x, cast(where(is_kept, widen(x) / (1 - rate), 0), x.dtype()));
}

}  // namespace weft
