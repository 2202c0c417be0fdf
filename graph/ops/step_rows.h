#pragma once

// Internal: a scan runs parts of its step on all tokens at once, which is right only if each row is on its own.

#include "weft/graph/variable.h"

namespace weft {

// Rejects a step in which a row's results could depend on other rows, on its place among them, or on their count.
void check_rows_stay_apart(const Variables& results);

// The results with all random numbers drawn as [rows, ...]. Such draws leave the loop, so each step has its own.
Variables with_draws_by_row(const Variables& results);

}  // namespace weft
