#pragma once

// Internal: builds `op::scan` from a step that is written on Placeholders of `scan_rows` rows.

#include "weft/graph/traversal.h"

namespace weft {

struct ScanStep {
  Variable offsets;
  Dim tokens;
  bool reverse = false;
  Replacements sequences;  // Each Placeholder, and its time-major values.
  Replacements states;     // Each Placeholder, and its initial value in sorted order.
  Replacements captured;   // Each other Placeholder, and its value. The step reads nothing else but scalar Constants.
  Variables next_states;
  // Values to have for all steps: stacked if they have a row for each sequence, else summed over rows and steps.
  Variables wanted;
  // Whether elementwise work that needs no state still stays in the loop, where it fuses and is never stored.
  bool keeps_elementwise = false;
};

// The final states, then the wanted values. Only what lies on a path from the states to the next states runs in the
// loop. What comes before it, such as an input projection, and what comes after it, such as a weight's gradient, runs
// once on all the tokens.
Variables time_major_scan(const ScanStep& step);

Dim scan_row_count();
bool depends_on_rows(const Dim& dim);
// Whether the first axis, and no other, is that of the rows.
bool has_rows(const Variable& variable);

}  // namespace weft
