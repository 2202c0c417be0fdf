#pragma once

// Internal: how much arithmetic nodes do.

#include "weft/graph/node.h"
#include "weft/graph/symbol.h"

namespace weft {

// Two for each multiply-add of a matmul or a direct convolution, one for each element of other arithmetic.
double flops_of(const Node& node, const Bindings& bindings);

}  // namespace weft
