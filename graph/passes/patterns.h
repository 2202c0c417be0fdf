#pragma once

// Internal: what several passes ask about a graph, and views that come out in their simplest form.

#include <cstddef>
#include <optional>
#include <unordered_map>

#include "weft/graph/passes/graph.h"

namespace weft {

// The number, if `variable` is a one-element Constant or a view of one, and a double holds it exactly.
std::optional<double> literal_of(const Variable& variable);

// How often each variable is an input of a node or a root.
std::unordered_map<Variable, size_t> count_uses(const Graph& graph);

Integers inverse_of(const Integers& permutation);

// Each merges with a view beneath it where it can, and gives `x` itself if nothing would change.
Variable reshaped(const Variable& x, const Dims& dims);
Variable transposed(const Variable& x, const Integers& permutation);
Variable broadcasted(const Variable& x, const Dims& dims);
// With axes of size 1 in front.
Variable with_rank(const Variable& x, size_t rank);

}  // namespace weft
