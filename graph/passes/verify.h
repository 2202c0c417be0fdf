#pragma once

#include "weft/graph/passes/graph.h"

namespace weft {

// Checks that `after` has the roots of `before`, type for type, and that its nodes are in order and have the types
// that their operators infer. A failure is a bug in the pass.
void verify(const Graph& before, const Graph& after, std::string_view pass);

}  // namespace weft
