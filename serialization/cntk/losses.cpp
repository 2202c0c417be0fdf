// The losses and metrics that are operators of their own. All but the cosines give one sum for the whole batch.

#include "weft/graph/gradients.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sequence_losses.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/call.h"

namespace weft::cntk {
namespace {

Samples flat(const Samples& x) { return x.reshaped({element_count(x.sample_dims())}); }

// The first `count` operands, as vectors.
Results vectors(const Call& call, size_t count = 2) {
  Results operands;
  for (size_t i = 0; i < count; ++i) operands.push_back(flat(call[i]));
  return aligned(operands);
}

int64_t constant_count(const Call& call, size_t index) {
  const Vertex& source = call.lowering.network.vertices[call.vertex.inputs[index].vertex];
  if (source.role != Role::constant) fail("expected input {} to be a constant", index);
  return (*source.item)["value"].tensor().cast(i32).cast(i64).reshape({}).to_vector<int64_t>()[0];
}

Results squared_errors(const Call& call) {
  const Results x = vectors(call);
  return {{sum(square(x[0].data - x[1].data))}};
}

Results cross_entropies(const Call& call) {
  const Results x = vectors(call);
  return {{-sum(x[1].data * log_softmax(x[0].data))}};
}

Results logistic_losses(const Call& call) {
  const Results x = vectors(call, call.operands.size());
  const Variable& chance = x[0].data;
  const Variable label = stop_gradient(x[1].data);
  const Variable losses = -log(label * chance + (1 - label) * (1 - chance));
  if (x.size() == 2) return {{sum(losses)}};
  const Variable weights = stop_gradient(x[2].data);
  return {{sum(weights * losses) / mean(weights)}};
}

// The label must be among the best few, of which equal ones rank in order.
Results classification_errors(const Call& call) {
  const Results x = vectors(call);
  const Variable& scores = x[0].data;
  const Variable label = argmax(x[1].data, -1, true);
  const Variable is_label = equal(arange(scores.dim(-1)), label);
  const Variable score = sum(where(is_label, scores, 0), {-1}, true);
  const Variable is_ahead = where(arange(scores.dim(-1)) < label, scores >= score, scores > score);
  const int64_t allowed = call.operands.size() > 2 ? constant_count(call, 2) : 1;
  return {{sum(cast(sum(cast(is_ahead, i64), {-1}) >= allowed, call.dtype()))}};
}

Variable unit_vectors(const Variable& x) {
  const Variable squares = sum(square(x), {-1}, true);
  return x * rsqrt(where(squares > 0, squares, 1));
}

Results cosines(const Call& call) {
  const Results x = vectors(call);
  return {{sum(unit_vectors(x[0].data) * unit_vectors(x[1].data), {-1}), x[0].has_rows || x[1].has_rows}};
}

// Beside each pair, the cosines with the second operand's rows from `shift` further on.
Results cosines_with_negatives(const Call& call) {
  const Results x = vectors(call);
  if (!x[0].has_rows || !x[1].has_rows) fail("expected two operands with a batch axis");
  const Dim& rows = x[0].data.dim(0);
  const Variable column = arange(Dim(constant_count(call, 3)) + 1);
  const Variable distances = where(column > 0, column + (constant_count(call, 2) - 1), 0);
  const Variable others = remainder(unsqueeze(arange(rows), 1) + distances, size_value(rows));
  return {x[0].with(sum(unsqueeze(unit_vectors(x[0].data), 1) * gather(unit_vectors(x[1].data), others), {-1}))};
}

Variable spelled_classes(const Call& call, const Samples& scores) {
  const Variable classes = argmax(flat(scores).data);
  Variable keeps = classes >= 0;
  if (call.attributes["SquashInputs"].flag()) keeps = not_equal(classes, sequence::past_value(classes, -1));
  for (const int64_t ignored : call.attributes["TokensToIgnore"].integers()) {
    keeps = logical_and(keeps, not_equal(classes, ignored));
  }
  return sequence::filter(classes, keeps);
}

// The edits for each class of the second operand, times the count of frames.
Results edit_errors(const Call& call) {
  const Variable first = spelled_classes(call, call[0]);
  const Variable second = spelled_classes(call, call[1]);
  const auto total = [&](const Variable& counts) { return cast(sum(counts), arithmetic_type(call.dtype())); };
  const Variable rate = total(edit_distance(first, second)) / total(sequence::lengths(second));
  return {{cast(rate * total(sequence::lengths(call[0].data)), call.dtype())}};
}

std::string_view unequal_penalties(const Item& attributes) {
  const double penalty = attributes["SubstitutionPenalty"].number();
  const bool are_equal =
      attributes["DeletionPenalty"].number() == penalty && attributes["InsertionPenalty"].number() == penalty;
  return are_equal && penalty > 0 ? "" : "with unequal penalties";
}

// The labels have a sample for each frame, and a 2 marks the frame at which a label starts.
Results ctc_losses(const Call& call) {
  const Variable frames = stop_gradient(flat(call[0]).data);
  const Variable labels = sequence::filter(argmax(frames), equal(max(frames, {-1}), 2));
  return {{sum(ctc_loss(flat(call[1]).data, labels, {.blank = call.attributes["BlankTokenId"].integer()}))}};
}

std::string_view delay_constraint(const Item& attributes) {
  return attributes.integer_or("DelayConstraint", -1) == -1 ? "" : "with a delay constraint";
}

}  // namespace

Operators loss_operators() {
  return {
      {"SquaredError", 2, 2, squared_errors},
      {"CrossEntropyWithSoftmax", 2, 2, cross_entropies},
      {"Logistic", 2, 3, logistic_losses},
      {"ClassificationError", 2, 3, classification_errors},
      {"CosDistance", 2, 2, cosines},
      {"CosDistanceWithNegativeSamples", 4, 4, cosines_with_negatives},
      {"EditDistanceError", 2, 2, edit_errors, unequal_penalties},
      {"ForwardBackward", 2, 2, ctc_losses, delay_constraint},
  };
}

}  // namespace weft::cntk
