#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// `logs` are [batch, classes, ...], the labels [batch, ...], and the optional weights [classes].
Variable negative_log_likelihood(Call& call, const Variable& logs) {
  expect_min_rank(logs, 2, "the scores");
  const Variable rows = channels_last(logs);
  const Variable targets = cast(conformed(call.input(1), dims_between(rows.dims(), 0, rows.rank() - 1)), i64);
  const Variable counts =
      call.has("ignore_index") ? not_equal(targets, call.integer("ignore_index")) : full({boolean, targets.dims()}, 1);
  const Variable labels = where(counts, targets, 0);
  Variable weights = cast(counts, rows.dtype());
  if (call.has_input(2)) weights = weights * gather(widen(conformed(call.input(2), {rows.dim(-1)})), labels);
  Variable losses = where(counts, -squeeze(take_along_axis(rows, unsqueeze(labels, -1)), -1), 0) * weights;
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

Variables lower_negative_log_likelihood(Call& call) {
  const Variable x = call.input(0);
  return {cast(negative_log_likelihood(call, widen(x)), x.dtype())};
}

Variables lower_softmax_cross_entropy(Call& call) {
  const Variable x = call.input(0);
  const Variable logs = log_softmax(widen(x), 1);
  return {cast(negative_log_likelihood(call, logs), x.dtype()), cast(logs, x.dtype())};
}

const Family family("Losses", {{"NegativeLogLikelihoodLoss", lower_negative_log_likelihood, 12},
                               {"SoftmaxCrossEntropyLoss", lower_softmax_cross_entropy, 12}});

}  // namespace
}  // namespace weft::onnx_import
