#pragma once

// Internal: what passes work on.

#include <string>
#include <vector>

#include "weft/graph/function.h"
#include "weft/graph/traversal.h"

namespace weft {

// One run of a program. Only what the roots need is part of it, so no pass has to remove dead code.
struct Graph {
  Variables inputs;
  Variables outputs;
  std::vector<Update> updates;

  // The outputs, then the next value of each update.
  Variables roots() const;
  Graph with_roots(const Variables& roots) const;
};

Graph rewrite(const Graph& graph, const Rule& rule);

std::string to_string(const Graph& graph);

}  // namespace weft
