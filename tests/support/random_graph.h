#pragma once

// Seeded random graphs, which mix operators in ways that no table foresees.

#include <cstdint>
#include <vector>

#include "weft/runtime/executor.h"

namespace weft::test {

// Elementwise operators, views, reductions, concat, matmul, convolution and pooling over a symbolic "batch". The
// outputs include gradients, inputs, Parameters and views, and the updates include swaps. Values stay of the order
// of 1.
struct RandomGraph {
  Function function;
  std::vector<Update> updates;
};

RandomGraph random_graph(uint64_t seed, DType dtype);

// Expects one Executor on `compile.device` to give the reference's outputs and next Parameters in each of several runs,
// with batches of several sizes.
void expect_random_graph_matches_reference(uint64_t seed, DType dtype, CompileOptions compile = {},
                                           const ExecutorOptions& execute = {});

}  // namespace weft::test
