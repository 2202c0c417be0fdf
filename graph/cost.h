#pragma once

// Internal: how much arithmetic nodes do.

#include "weft/graph/node.h"
#include "weft/graph/symbol.h"

namespace weft {

// Two for each multiply-add of a matmul or a direct convolution, one for each element of other arithmetic.
// A backend's own operator states its count as the product of an attribute, "multiply_adds".
double flops_of(const Node& node, const Bindings& bindings);

}  // namespace weft
