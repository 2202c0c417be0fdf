#include "weft/graph/passes/decompose.h"

#include "weft/graph/primitives.h"

namespace weft {

Graph decompose(const Graph& graph, const std::function<bool(const Node&)>& keeps) {
  Graph result = graph;
  // A decomposition may hold other composites.
  for (bool changed = true; changed;) {
    changed = false;
    result = rewrite(result, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
      if (node->is(op::identity) || node->is(op::stop_gradient) || node->is(op::custom_gradient)) {
        return Variables{inputs[0]};
      }
      if (node->op->decompose == nullptr || keeps(*node)) return std::nullopt;
      changed = true;
      return node->op->decompose(rebuild(node, inputs)[0].node());
    });
  }
  return result;
}

}  // namespace weft
