#pragma once

// Losses and metrics of whole sequences. Those of losses.h work on packed sequences too, token by token.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft {

struct CtcOptions {
  int64_t blank = 0;           // The class that stands for no label.
  bool zero_infinity = false;  // Whether labels that no path spells cost 0.
};

// Connectionist temporal classification: [batch], minus the log-likelihood of each sequence of integer `labels`
// [tokens] under `logits` [frames, classes], which have a sequence axis of their own. Labels that no path spells, for
// want of frames, cost infinity and have a gradient of zero. A label that is the blank or no class is an error in the
// run. Asking for a second derivative is an error.
Variable ctc_loss(const Operand& logits, const Operand& labels, const CtcOptions& options = {});

// The best class of each frame, less repeats and then less blanks: int64 [tokens], on a new sequence axis.
Variable ctc_greedy_decode(const Operand& logits, int64_t blank = 0);

// The fewest insertions, deletions and substitutions that turn each sequence of integers `a` [tokens] into its
// counterpart in `b`, as int64 [batch]. The two may have different sequence axes.
Variable edit_distance(const Operand& a, const Operand& b);

// Whether `is_correct` holds for every token of a sequence, as bool [batch]. It does for an empty one.
Variable is_sequence_correct(const Operand& logits, const Operand& targets);
// The share of such sequences, as a float32 scalar.
Variable sequence_accuracy(const Operand& logits, const Operand& targets);

}  // namespace weft
