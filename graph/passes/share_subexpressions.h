#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Keeps one of each set of nodes that have the same operator, inputs and attributes.
Graph share_subexpressions(const Graph& graph);

}  // namespace weft
