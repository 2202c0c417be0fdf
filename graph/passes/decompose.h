#pragma once

#include <functional>

#include "weft/graph/passes/graph.h"

namespace weft {

// Replaces each composite and marker by its decomposition, but for those that `keeps` holds for.
Graph decompose(const Graph& graph, const std::function<bool(const Node&)>& keeps);

}  // namespace weft
