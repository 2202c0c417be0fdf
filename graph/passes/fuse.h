#pragma once

#include <cstddef>

#include "weft/graph/passes/graph.h"

namespace weft {

// Whether it is elementwise or a reduction.
bool is_fusible(const Node& node);

// Turns every elementwise and reduce node into part of a `fused` node of up to `max_nodes` of them.
Graph fuse(const Graph& graph, size_t max_nodes);

}  // namespace weft
