#pragma once

// Losses and metrics. Losses are not reduced: `mean(cross_entropy(logits, labels))` is the usual objective. Their two
// arguments never broadcast, since [n, 1] against [n] would silently compare every pair.

#include "weft/graph/variable.h"

namespace weft {

struct CrossEntropyOptions {
  double label_smoothing = 0;  // The share of each target, in [0, 1], that is spread evenly over all classes.
};

// Gives [...] for `logits` [..., classes]. `targets` are integer labels [...], of which one outside [0, classes) is an
// error in the run, or probabilities of the type of `logits`.
Variable cross_entropy(const Operand& logits, const Operand& targets, const CrossEntropyOptions& options = {});

// Elementwise, with `targets` in [0, 1].
Variable binary_cross_entropy(const Operand& logits, const Operand& targets);

// Elementwise. The Huber loss is half the squared error up to `delta`, and linear from there.
Variable squared_error(const Operand& predictions, const Operand& targets);
Variable absolute_error(const Operand& predictions, const Operand& targets);
Variable huber_loss(const Operand& predictions, const Operand& targets, double delta = 1);

// Whether the greatest logit is the target's, as bool [...]. The arguments are those of `cross_entropy`.
Variable is_correct(const Operand& logits, const Operand& targets);
// The share of correct predictions, as a float32 scalar.
Variable accuracy(const Operand& logits, const Operand& targets);

}  // namespace weft
