#pragma once

// Internal: how large a model is.

#include <cstdint>
#include <optional>

#include "weft/graph/function.h"

namespace weft {

// The numbers in the trainable Parameters.
int64_t trainable_count(const Function& model);

// The arithmetic of a run in evaluation mode in which each symbol of the inputs is 1. Nothing if the model has no such
// run, as when a window would not fit, or if the data decides how much runs.
std::optional<double> smallest_run_flops(const Function& model);

}  // namespace weft
