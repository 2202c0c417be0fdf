#include "weft/graph/ops/sequence_losses.h"

#include <cmath>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sequences.h"

namespace weft {
namespace {

void expect_frames(const Variable& logits, int64_t blank) {
  expect_domain(logits, Domain::floats, "the logits");
  expect_rank(logits, 2, "the logits");
  if (blank < 0 || is_negative(logits.dim(1) - 1 - blank)) {
    fail("expected a blank in [0, {}), but got {}", logits.dim(1), blank);
  }
}

void expect_labels(const Variable& labels) {
  expect_dtype(labels, i64, "the labels");
  expect_rank(labels, 1, "the labels");
}

Type ctc_loss_type(const Node& node) {
  const Variable& frames = node.inputs[0];
  expect_frames(frames, node.attributes.integer("blank"));
  expect_dtype(frames, arithmetic_type(frames.dtype()), "the log-probabilities");
  expect_labels(node.inputs[1]);
  return {frames.dtype(), {paired_batch(node.inputs[2], node.inputs[3])}};
}

Types infer_ctc_loss(const Node& node) {
  expect_inputs(node, 4);
  return {ctc_loss_type(node)};
}

Types infer_ctc_gradient(const Node& node) {
  expect_inputs(node, 5);
  expect_type(node.inputs[4], ctc_loss_type(node), "the gradient of the loss");
  return {node.inputs[0].type()};
}

Variables first_derivative(const Backward& backward) {
  Variables inputs = backward.inputs;
  inputs.push_back(backward.seed());
  return {apply(op::ctc_gradient, inputs, backward.node.attributes), {}, {}, {}};
}

// Without a rule, the second derivative would silently be zero.
Variables refuse_second_derivative(const Backward& /*backward*/) { reject("it has no second derivative"); }

Types infer_edit_distance(const Node& node) {
  expect_inputs(node, 4);
  expect_labels(node.inputs[0]);
  expect_labels(node.inputs[1]);
  return result(i64, {paired_batch(node.inputs[2], node.inputs[3])});
}

Variable as_labels(const Variable& x, std::string_view role) {
  if (!is_integer(x.dtype()) || x.rank() != 1) {
    reject("expected {} to have one integer for each token, but got {}", role, x.type());
  }
  return cast(x, i64);
}

}  // namespace

const Op& op::ctc_loss = define({.name = "ctc_loss", .infer = infer_ctc_loss, .gradient = first_derivative});
const Op& op::ctc_gradient =
    define({.name = "ctc_gradient", .infer = infer_ctc_gradient, .gradient = refuse_second_derivative});
const Op& op::edit_distance = define({.name = "edit_distance", .infer = infer_edit_distance});

Variable ctc_loss(const Operand& logits, const Operand& labels, const CtcOptions& options) {
  const CallSite site("ctc_loss", logits);
  const Segmentation frames(logits, "the logits");
  const Segmentation spelling(labels, "the labels");
  checking([&] { expect_frames(logits, options.blank); });
  const Variable loss = apply(
      op::ctc_loss, {log_softmax(widen(logits)), as_labels(labels, "the labels"), frames.offsets(), spelling.offsets()},
      {{"blank", options.blank}});
  return cast(options.zero_infinity ? where(equal(loss, HUGE_VAL), 0, loss) : loss, logits.dtype());
}

Variable ctc_greedy_decode(const Operand& logits, int64_t blank) {
  const CallSite site("ctc_greedy_decode", logits);
  checking([&] { expect_frames(logits, blank); });
  const Variable best = argmax(logits);
  return sequence::filter(best,
                          logical_and(not_equal(best, blank), not_equal(best, sequence::past_value(best, blank))));
}

Variable edit_distance(const Operand& a, const Operand& b) {
  const CallSite site("edit_distance", a);
  return apply(op::edit_distance,
               {as_labels(a, "a"), as_labels(b, "b"), Segmentation(a, "a").offsets(), Segmentation(b, "b").offsets()});
}

Variable is_sequence_correct(const Operand& logits, const Operand& targets) {
  const CallSite site("is_sequence_correct", logits);
  const Segmentation axis(logits, "the logits");
  const Variable errors = axis.reduce(ScalarOp::add, cast(logical_not(is_correct(logits, targets)), i64));
  return equal(sum(flatten(unsqueeze(errors, -1)), {1}), 0);
}

Variable sequence_accuracy(const Operand& logits, const Operand& targets) {
  const CallSite site("sequence_accuracy", logits);
  return mean(cast(is_sequence_correct(logits, targets), f32));
}

}  // namespace weft
