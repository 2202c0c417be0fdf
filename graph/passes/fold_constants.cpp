#include "weft/graph/passes/fold_constants.h"

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

constexpr int64_t max_folded_elements = 256;

bool is_small(const Type& type) {
  return std::ranges::all_of(type.dims, [](const Dim& dim) { return dim.known().has_value(); }) &&
         element_count(type.dims).value() <= max_folded_elements;
}

// Only cheap operators: a small loop may still run for ever.
bool is_foldable(const Node& node) {
  if (node.is(op::size)) return element_count(node.attributes.dims()).known().has_value();
  if (node.is(op::slice)) return is_small({i64, node.attributes.dims("starts")});
  return node.op->scalar || node.is(op::reshape) || node.is(op::transpose) || node.is(op::concat) ||
         node.is(op::reduce);
}

}  // namespace

Graph fold_constants(const Graph& graph, const Evaluator& evaluate) {
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    const auto is_known = [](const Variable& input) { return input.node().is(op::constant) && is_small(input.type()); };
    if (!std::ranges::all_of(inputs, is_known) || !is_foldable(*node) || !is_small(node->types[0])) return std::nullopt;
    return Variables{constant(evaluate(rebuild(node, inputs))[0])};
  });
}

}  // namespace weft
