#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Resolves `by_mode`, and moves `with_update` into the graph's updates in training or drops it in evaluation.
// A trainer does this before it differentiates, so that the other mode's branches get no gradient.
Graph specialize(const Graph& graph, Mode mode);

}  // namespace weft
