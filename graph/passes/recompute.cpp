#include "weft/graph/passes/recompute.h"

#include <algorithm>
#include <unordered_set>

#include "weft/graph/primitives.h"

namespace weft {
namespace {

bool is_cheap(ScalarOp op) { return op == ScalarOp::add || op == ScalarOp::subtract || op == ScalarOp::multiply; }

// One full-size operand, which is in memory anyway.
bool is_worth_repeating(const Node& node) {
  if (!node.op->scalar || !is_cheap(*node.op->scalar)) return false;
  const auto is_full = [&](const Variable& input) { return input.dims() == node.types[0].dims; };
  return std::ranges::count_if(node.inputs, is_full) == 1 &&
         !std::ranges::find_if(node.inputs, is_full)->node().op->scalar;
}

}  // namespace

Graph recompute(const Graph& graph) {
  const Variables roots = graph.roots();
  std::unordered_set<Variable> stored(roots.begin(), roots.end());
  for (const auto& node : sorted_nodes(roots)) {
    const bool fuses = node->op->scalar || node->is(op::reduce);
    for (const Variable& input : node->inputs) {
      if (!fuses || (node->op->scalar && input.dims() != node->types[0].dims)) stored.insert(input);
    }
  }
  return rewrite(graph, [&](const auto& node, const Variables& inputs) {
    Variables own = inputs;
    for (size_t i = 0; i < own.size(); ++i) {
      if (i > 0 && inputs[i] == inputs[i - 1]) {
        own[i] = own[i - 1];
      } else if (!stored.contains(node->inputs[i]) && is_worth_repeating(inputs[i].node())) {
        own[i] = rebuild(inputs[i].shared_node(), inputs[i].node().inputs)[0];
      }
    }
    return rebuild(node, own);
  });
}

}  // namespace weft
