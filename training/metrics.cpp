#include "weft/training/metrics.h"

#include <cmath>

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"

namespace weft {
namespace {

constexpr int64_t roc_bins = 4096;
constexpr int64_t max_roc_classes = 256;

// A classifier's answers and the right ones, as [rows, classes].
struct Answers {
  Answers(const Variable& given, const Variable& labels) : is_exclusive(is_integer(labels.dtype())) {
    checking([&] {
      expect_min_rank(given, 1, "the logits");
      expect_domain(given, Domain::floats, "the logits");
      const Dims leading = dims_between(given.dims(), 0, given.rank() - 1);
      expect_type(labels, {labels.dtype(), is_exclusive ? leading : given.dims()}, "the labels");
      classes = given.dim(-1).value();
      const Dims rows = {element_count(leading), classes};
      logits = reshape(widen(given), rows);
      truth = reshape(is_exclusive ? one_hot(labels, classes) > 0 : labels > 0.5, rows);
    });
  }

  bool is_exclusive;
  int64_t classes = 0;
  Variable logits;
  Variable truth;  // bool
};

Variable count_by_class(const Variable& holds) { return sum(cast(holds, f64), {0}); }

// Of [2, classes]: the hits, and the labels and predictions together.
double mean_f1(const Tensor& totals) {
  const int64_t classes = totals.shape()[1];
  const auto* hits = totals.data<const double>();
  const double* occurrences = hits + classes;
  double total = 0;
  double counted = 0;
  for (int64_t i = 0; i < classes; ++i) {
    if (occurrences[i] == 0) continue;
    total += 2 * hits[i] / occurrences[i];
    ++counted;
  }
  return total / counted;
}

// Of [classes, bins, 2]: the negatives and the positives in each bin.
double mean_area(const Tensor& totals) {
  const auto* bin = totals.data<const double>();
  double total = 0;
  double counted = 0;
  for (int64_t i = 0; i < totals.shape()[0]; ++i) {
    double negatives = 0;
    double positives = 0;
    double ordered_pairs = 0;
    for (int64_t j = 0; j < roc_bins; ++j, bin += 2) {
      ordered_pairs += bin[1] * (negatives + bin[0] / 2);
      negatives += bin[0];
      positives += bin[1];
    }
    if (negatives == 0 || positives == 0) continue;
    total += ordered_pairs / (negatives * positives);
    ++counted;
  }
  return total / counted;
}

// Of each class against the rest. The most probable class is apart, since 1 less its probability would round to 0.
Variable log_odds(const Variable& logits) {
  const Variable is_top = equal(arange(logits.dim(1)), argmax(logits, 1, true));
  const Variable logs = log_softmax(logits);
  const Variable below_top = log(sum(where(is_top, 0, exp(logs)), {1}, true));
  return logs - where(is_top, below_top, log1p(-exp(logs)));
}

}  // namespace

Metric top_k_accuracy(const Operand& logits, const Operand& labels, int64_t k) {
  const CallSite site("top_k_accuracy", logits);
  if (k < 1) reject("expected a k of 1 or more, but got {}", k);
  checking([&] {
    expect_min_rank(logits, 1, "the logits");
    expect_type(labels, {labels.dtype(), dims_between(logits.dims(), 0, logits.rank() - 1)}, "the labels");
  });
  const Variable label = unsqueeze(labels, -1);
  const Variable own = take_along_axis(logits, label);
  const Variable wins_tie = logical_and(equal(logits, own), arange(logits.dim(-1)) < cast(label, i64));
  return sum(cast(logical_or(logits > own, wins_tie), i64), {-1}) < k;
}

Metric f1_score(const Operand& logits, const Operand& labels) {
  const CallSite site("f1_score", logits);
  const Answers answers(logits, labels);
  const Variable predicted =
      answers.is_exclusive ? equal(arange(answers.classes), argmax(answers.logits, 1, true)) : answers.logits > 0;
  const Variable hits = count_by_class(logical_and(predicted, answers.truth));
  return {stack({hits, count_by_class(predicted) + count_by_class(answers.truth)}), mean_f1};
}

Metric area_under_roc(const Operand& logits, const Operand& labels) {
  const CallSite site("area_under_roc", logits);
  const Answers answers(logits, labels);
  if (answers.classes > max_roc_classes) {
    reject("expected {} classes at most, but got {}", max_roc_classes, answers.classes);
  }
  const Variable odds = clip(answers.is_exclusive ? log_odds(answers.logits) : answers.logits, -1e4, 1e4);
  // The bins are narrowest around even odds.
  const Variable place = (odds / (1 + abs(odds)) + 1) * (roc_bins / 2);
  const Variable bin = clip(cast(place, i64), 0, roc_bins - 1);
  const Variable index = flatten((arange(answers.classes) * roc_bins + bin) * 2 + cast(answers.truth, i64), 0);
  const Variable counts = scatter_into_zeros(full({f64, index.dims()}, 1), index, 0, answers.classes * roc_bins * 2);
  return {reshape(counts, {answers.classes, roc_bins, 2}), mean_area};
}

Metric root_mean_squared_error(const Operand& predictions, const Operand& targets) {
  const CallSite site("root_mean_squared_error", predictions);
  const Variable squares = cast(squared_error(predictions, targets), f64);
  return {stack({sum(squares), size_value(element_count(squares.dims()), f64)}), [](const Tensor& totals) {
            const auto* sums = totals.data<const double>();
            return std::sqrt(sums[0] / sums[1]);
          }};
}

Metric mean_absolute_error(const Operand& predictions, const Operand& targets) {
  return absolute_error(predictions, targets);
}

}  // namespace weft
