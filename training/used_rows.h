#pragma once

// Internal: the gradient of a matrix as the few rows that a batch uses, for lazy updates.

#include <optional>

#include "weft/graph/variable.h"

namespace weft {

// Each used row, in ascending order. The last repeats up to a size that needs no look at the data.
struct UsedRows {
  Variable indices;   // int64 [k]
  Variable gradient;  // [k, width]
};

// Nothing unless `gradient` is a sum of scattered rows and of products with sparse Inputs, perhaps times scalars. The
// result never forms the whole gradient.
std::optional<UsedRows> used_rows(const Variable& gradient);

}  // namespace weft
