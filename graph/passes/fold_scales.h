#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Moves a fixed scale and shift of each channel, such as a batch normalization's in evaluation, into the weight and the
// bias of the convolution before it. Fixed means that it follows from stored values which the graph
// does not update, so a plan computes it once.
Graph fold_scales(const Graph& graph);

}  // namespace weft
