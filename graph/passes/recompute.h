#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Gives each reader of a cheap elementwise value its own copy of the operation, where that reads no more memory than
// the value itself would take. The value is then never stored: `x - mean` is the usual case.
Graph recompute(const Graph& graph);

}  // namespace weft
