#pragma once

// The one recurrence.

#include <functional>

#include "weft/graph/variable.h"

namespace weft {

// What one step gives, and what a whole scan gives.
struct ScanResult {
  Variables outputs;
  Variables states;
};

// Takes a token of each input and the states, and gives any outputs and the next states. All are [rows, ...], with a
// row for each sequence that has this step.
using StepFunction = std::function<ScanResult(const Variables& inputs, const Variables& states)>;

struct ScanOptions {
  bool reverse = false;  // From the last token of each sequence to its first.
};

// Runs `step` along `inputs`, which are on one sequence axis. It gives the outputs on that axis, and each sequence's
// final states, [batch, ...]. An initial state is [batch, ...], or else it is one row that all sequences start from.
//
// `step` is called once, now, on Placeholders. It may use any variable from outside, but must treat each row on its
// own: one that mixes rows, or looks at their count, is rejected.
ScanResult scan(const Variables& inputs, const Variables& initial_states, const StepFunction& step,
                const ScanOptions& options = {}, Location location = Location::current());

}  // namespace weft
