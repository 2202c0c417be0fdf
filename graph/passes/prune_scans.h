#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Drops the stacked outputs that nothing reads, and the sequences that the body then has no use for. A scan is built
// with an output for every value of its body, in case a gradient needs it.
Graph prune_scans(const Graph& graph);

}  // namespace weft
