#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Merges views, drops operations that change nothing, and computes on values before they are broadcast. Results keep
// their bits, but for the sign of a zero that has 0 added to it.
Graph simplify(const Graph& graph);

}  // namespace weft
