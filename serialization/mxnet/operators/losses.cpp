// The loss heads. MXNet states only the gradient of each, so `loss` is a scalar that has that gradient.

#include "weft/graph/ops/losses.h"

#include "weft/graph/gradients.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

std::string_view normalization_of(const Call& call) { return call.word("normalization", {"null", "batch", "valid"}); }

Variable scaled_sum(const Call& call, const Variable& losses, const Variable& divisor) {
  return sum(losses) * call.real("grad_scale", 1) / cast(maximum(divisor, 1), losses.dtype());
}

Variable count_of(const Variable& mask) { return sum(cast(mask, i64)); }

// `x`, with the classes on its last axis.
Variable classes_last(const Call& call, const Variable& x) {
  expect_min_rank(x, 2, "the input");
  if (call.flag("multi_output")) return channels_last(x);
  return call.flag("preserve_shape") ? x : as_rows(x);
}

Variable softmax_output(const Call& call) {
  const Variable y = softmax(classes_last(call, call[0]));
  return call.flag("multi_output") ? channels_first(y) : reshape(y, call[0].dims());
}

// Its gradient is the softmax less the target, whatever the target adds up to.
Variable distribution_loss(const Variable& logits, const Variable& target) {
  return log_sum_exp(logits, {-1}) - sum(logits * target, {-1});
}

Variable class_loss(const Call& call, const Variable& logits, const Variable& labels) {
  const double alpha = call.flag("multi_output") ? 0 : call.real("smooth_alpha", 0);
  if (alpha == 0) return cross_entropy(logits, labels);
  const Variable others = size_value(logits.dim(-1) - 1, logits.dtype());
  return distribution_loss(logits, where(one_hot(labels, logits.dim(-1), boolean), 1 - alpha, alpha / others));
}

Variable softmax_loss(const Call& call) {
  if (call.flag("out_grad")) fail("out_grad=True scales the gradient by one from outside, so it states no loss");
  const Variable logits = classes_last(call, widen(call[0]));
  const Variable given = stop_gradient(call[1]);
  const bool is_multiple = call.flag("multi_output");
  if (given.rank() == call[0].rank() && !is_one(given.dim(is_multiple ? 1 : -1))) {
    const Variable target = classes_last(call, cast(agreed(given, call[0].dims()), logits.dtype()));
    return scaled_sum(call, distribution_loss(logits, target), size_value(1));
  }
  const Dims positions = dims_between(logits.dims(), 0, logits.rank() - 1);
  expect_min_rank(given, std::min<size_t>(positions.size(), 2), "the label");
  const Variable labels = cast(reshaped(agreed(given, 0, positions[0]), positions), i64);
  const Variable is_valid = not_equal(cast(labels, f64), call.real("ignore_label", -1));
  const Variable losses = call.flag("use_ignore")
                              ? where(is_valid, class_loss(call, logits, where(is_valid, labels, 0)), 0)
                              : class_loss(call, logits, labels);
  const std::string_view normalization = normalization_of(call);
  if (normalization == "valid") return scaled_sum(call, losses, count_of(is_valid));
  if (normalization == "batch") return scaled_sum(call, losses, size_value(element_count(labels.dims())));
  return scaled_sum(call, losses, size_value(is_multiple ? as_rows(labels).dim(1) : 1));
}

Variable unchanged(const Call& call) { return call[0]; }
Variable logistic_output(const Call& call) { return sigmoid(call[0]); }

template <Variable (*elementwise)(const Operand& predictions, const Operand& targets)>
Variable regression_loss(const Call& call) {
  const Variable x = as_rows(widen(call[0]));
  const Variable labels = cast(stop_gradient(call[1]), x.dtype());
  // Only a single number for each sample may come without its axis.
  const bool is_column = labels.rank() == 1 && is_one(x.dim(1));
  const Variable targets = as_rows(agreed(labels, is_column ? Dims{x.dim(0)} : call[0].dims()));
  return scaled_sum(call, elementwise(x, targets), size_value(x.dim(1)));
}

Variable half_squared_error(const Operand& predictions, const Operand& targets) {
  return squared_error(predictions, targets) * 0.5;
}

Variable own_loss(const Call& call) {
  const Variable x = widen(call[0]);
  const std::string_view normalization = normalization_of(call);
  if (normalization == "valid") return scaled_sum(call, x, count_of(x > call.real("valid_thresh", 0)));
  return scaled_sum(call, x, size_value(normalization == "batch" ? x.dim(0) : 1));
}

}  // namespace

void add_losses(Table& table) {
  table.add("SoftmaxOutput Softmax", {softmax_output, "xl", softmax_loss});
  table.add("LinearRegressionOutput", {unchanged, "xl", regression_loss<half_squared_error>});
  table.add("MAERegressionOutput", {unchanged, "xl", regression_loss<absolute_error>});
  table.add("LogisticRegressionOutput", {logistic_output, "xl", regression_loss<binary_cross_entropy>});
  table.add("MakeLoss make_loss", {unchanged, "x", own_loss});
}

}  // namespace weft::mxnet
