#pragma once

// Internal: the CUDA backend's own operators, and the rewrites that bring them in.

#include "weft/graph/node.h"
#include "weft/graph/passes/graph.h"

namespace weft::cuda {
namespace lowered {

// As in graph/primitives.h, but a weight is channels-last too, [out, window..., in / groups], which is what cuDNN's
// fast engines take. The attribute "dims" is the result's.
extern const Op& conv;
extern const Op& conv_data_gradient;
extern const Op& conv_weight_gradient;

extern const Op& affine;  // (a, b, bias [n]) {dims}: a matmul that adds the bias in its epilogue.

}  // namespace lowered

// Pads x itself where a convolution's padding is uneven or wider than its window. cuDNN 9.19 accepts such a weight
// gradient and computes it wrongly.
Graph store_unusual_padding(Graph graph);
Graph lay_out_weights(const Graph& graph);
Graph fuse_epilogues(const Graph& graph);

}  // namespace weft::cuda
