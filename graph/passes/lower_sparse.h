#pragma once

// Internal: swaps each sparse Input, in its place among the inputs, for its values, columns and row offsets.

#include "weft/graph/passes/graph.h"

namespace weft {

// A matmul with a sparse left factor becomes a `sparse_product`. Other readers share one dense copy.
Graph lower_sparse(const Graph& graph);

}  // namespace weft
