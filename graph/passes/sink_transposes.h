#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// The layout pass. It moves transposes after the operations that read them until they meet and cancel, so activations
// stay channels-last from one convolution to the next, in both directions.
Graph sink_transposes(const Graph& graph);

}  // namespace weft
