#pragma once

#include <functional>

#include "weft/graph/passes/graph.h"

namespace weft {

// Applies `pass` to the bodies of control operators. What then no longer depends on a loop's variables, such as the
// packing of a weight, moves out in front of the loop.
Graph rewrite_bodies(const Graph& graph, const std::function<Graph(const Graph&)>& pass);

}  // namespace weft
