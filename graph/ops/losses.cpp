#include "weft/graph/ops/losses.h"

#include <cmath>

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

Dims row_dims(const Variable& logits) { return dims_between(logits.dims(), 0, logits.rank() - 1); }

void expect_logits_and_targets(const Variable& logits, const Variable& targets) {
  expect_min_rank(logits, 1, "the logits");
  expect_domain(logits, Domain::floats, "the logits");
  if (is_integer(targets.dtype())) {
    expect_type(targets, {targets.dtype(), row_dims(logits)}, "the labels");
  } else {
    expect_type(targets, logits.type(), "targets that are not integer labels");
  }
}

Types infer_cross_entropy(const Node& node) {
  expect_inputs(node, 2);
  const Variable& logits = node.inputs[0];
  expect_rank(logits, 2, "the logits");
  expect_dtype(node.inputs[1], i64, "the labels");
  expect_logits_and_targets(logits, node.inputs[1]);
  return result(logits.dtype(), row_dims(logits));
}

Variables decompose_cross_entropy(const Node& node) {
  const Variable picked = take_along_axis(log_softmax(widen(node.inputs[0])), unsqueeze(node.inputs[1], 1));
  return {cast(-squeeze(picked, 1), node.types[0].dtype)};
}

Variables cross_entropy_gradient(const Backward& backward) {
  const Variable logits = widen(backward.inputs[0]);
  const Variable probabilities = exp(log_softmax(logits));
  const DType dtype = position_dtype(logits.dim(1));
  const Variable is_label = equal(cast(arange(logits.dim(1)), dtype), unsqueeze(cast(backward.inputs[1], dtype), 1));
  const Variable dy = unsqueeze(widen(backward.seed()), 1);
  return {cast(where(is_label, probabilities - 1, probabilities) * dy, backward.inputs[0].dtype()), {}};
}

Variable cross_entropy_of_labels(const Variable& logits, const Variable& labels) {
  const Dim count = element_count(labels.dims());
  const Variable rows = reshape(logits, {count, logits.dim(-1)});
  return reshape(apply(op::cross_entropy, {rows, reshape(cast(labels, i64), {count})}), labels.dims());
}

Variable cross_entropy_of_probabilities(const Variable& logits, const Variable& targets) {
  const Variable logs = log_softmax(logits);
  // A class that is both masked and unwanted costs nothing, rather than 0 * infinity.
  const Variable is_masked = logical_and(equal(targets, 0), equal(logs, -HUGE_VAL));
  return -sum(targets * where(is_masked, 0, logs), {-1});
}

// Rounds once, at the end, for 16-bit floats.
template <class Formula>
Variable elementwise_loss(std::string_view call, const Operand& predictions, const Operand& targets,
                          const Formula& formula) {
  const CallSite site(call, predictions);
  checking([&] {
    expect_domain(predictions, Domain::floats, "the predictions");
    if (!targets.is_number()) expect_type(targets, predictions.type(), "the targets");
  });
  const Variable wide = widen(predictions);
  return cast(formula(wide, widen(as_dtype(targets, wide.dtype()))), predictions.dtype());
}

}  // namespace

const Op& op::cross_entropy = define({.name = "cross_entropy",
                                      .infer = infer_cross_entropy,
                                      .gradient = cross_entropy_gradient,
                                      .decompose = decompose_cross_entropy});

Variable cross_entropy(const Operand& logits, const Operand& targets, const CrossEntropyOptions& options) {
  const CallSite site("cross_entropy", logits);
  checking([&] { expect_logits_and_targets(logits, targets); });
  const double smoothing = options.label_smoothing;
  const bool is_valid = smoothing >= 0 && smoothing <= 1;
  if (!is_valid) reject("expected a label smoothing in [0, 1], but got {}", smoothing);

  const Variable wide = widen(logits);
  Variable loss = is_integer(targets.dtype()) ? cross_entropy_of_labels(wide, targets)
                                              : cross_entropy_of_probabilities(wide, widen(targets));
  if (smoothing > 0) loss = loss * (1 - smoothing) - mean(log_softmax(wide), {-1}) * smoothing;
  return cast(loss, logits.dtype());
}

Variable binary_cross_entropy(const Operand& logits, const Operand& targets) {
  return elementwise_loss("binary_cross_entropy", logits, targets, [](const Variable& x, const Variable& target) {
    const Variable linear = x * where(x > 0, 1 - target, -target);
    return linear + softplus_less_relu(x);
  });
}

Variable squared_error(const Operand& predictions, const Operand& targets) {
  return elementwise_loss("squared_error", predictions, targets,
                          [](const Variable& x, const Variable& target) { return square(x - target); });
}

Variable absolute_error(const Operand& predictions, const Operand& targets) {
  return elementwise_loss("absolute_error", predictions, targets,
                          [](const Variable& x, const Variable& target) { return abs(x - target); });
}

Variable huber_loss(const Operand& predictions, const Operand& targets, double delta) {
  return elementwise_loss("huber_loss", predictions, targets, [&](const Variable& x, const Variable& target) {
    if (!std::isfinite(delta) || delta <= 0) reject("expected a positive delta, but got {}", delta);
    const Variable error = x - target;
    const Variable distance = abs(error);
    const Variable quadratic = square(error) * 0.5;
    return where(distance <= delta, quadratic, (distance - delta / 2) * delta);
  });
}

Variable is_correct(const Operand& logits, const Operand& targets) {
  const CallSite site("is_correct", logits);
  checking([&] { expect_logits_and_targets(logits, targets); });
  const Variable labels = is_integer(targets.dtype()) ? checked_indices(targets, logits.dim(-1)) : argmax(targets);
  return equal(argmax(logits), labels);
}

Variable accuracy(const Operand& logits, const Operand& targets) {
  const CallSite site("accuracy", logits);
  return mean(cast(is_correct(logits, targets), f32));
}

}  // namespace weft
