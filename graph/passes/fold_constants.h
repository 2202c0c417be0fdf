#pragma once

#include <functional>

#include "weft/graph/passes/graph.h"

namespace weft {

// Computes variables that need no input.
using Evaluator = std::function<std::vector<Tensor>(const Variables&)>;

// Computes small results of Constants now. Large ones are left to the plan, which computes them once, on the device.
Graph fold_constants(const Graph& graph, const Evaluator& evaluate);

}  // namespace weft
