#pragma once

#include <functional>

#include "weft/graph/passes/graph.h"

namespace weft {

// Adds a `copy` wherever a view will not do: for a kernel that needs dense memory, for a reshape that strides cannot
// express, for each part of a `concat`, and for each root, unless it is a computed value of its own. Fusion makes most
// of them free.
Graph insert_copies(const Graph& graph, const std::function<bool(const Node&, size_t input)>& reads_strided);

}  // namespace weft
