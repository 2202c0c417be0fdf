#pragma once

// Internal: the CPU's rewrites.

#include "weft/graph/passes/graph.h"

namespace weft::cpu {

// Picks an implementation for each matmul and convolution, packs their weights, and folds the bias, residual and relu
// that follow into them. Kernels that have no 16-bit form get float32.
Graph lower(const Graph& graph);

}  // namespace weft::cpu
