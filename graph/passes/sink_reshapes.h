#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// A product of [batch, time, width] is one matrix product and a reshape. This moves that reshape past the bias, the
// residual and the relu that follow, so that a backend can make them the product's epilogue.
Graph sink_reshapes(const Graph& graph);

}  // namespace weft
