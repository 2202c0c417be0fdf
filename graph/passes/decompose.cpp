#include "weft/graph/passes/decompose.h"

namespace weft {

Graph decompose(const Graph& graph, const std::function<bool(const Node&)>& keeps) {
  Graph result = graph;
  // A decomposition may hold other composites.
  for (bool changed = true; changed;) {
    changed = false;
    result = rewrite(result, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
      if (node->op->decompose == nullptr || keeps(*node)) return std::nullopt;
      changed = true;
      return node->op->decompose(rebuild(node, inputs)[0].node());
    });
  }
  return result;
}

}  // namespace weft
