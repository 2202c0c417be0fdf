#include "weft/graph/passes/sink_reshapes.h"

#include <algorithm>

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

// With up to `terms` added to it.
bool is_product(const Variable& x, int terms) {
  const Node& node = x.node();
  if (node.is(op::matmul)) return true;
  return terms > 0 && node.op->scalar == ScalarOp::add &&
         std::ranges::any_of(node.inputs, [&](const Variable& input) { return is_product(input, terms - 1); });
}

// Whether a reshape of `x` is sure to need no copy.
bool is_dense(const Variable& x) {
  const Node& node = x.node();
  return !is_view(node.is(op::reshape) ? node.inputs[0].node() : node);
}

}  // namespace

Graph sink_reshapes(const Graph& graph) {
  return rewrite(graph, [&](const auto& node, Variables inputs) -> std::optional<Variables> {
    if (node->op->scalar != ScalarOp::add && node->op->scalar != ScalarOp::relu) return std::nullopt;
    const Dims& dims = node->types[0].dims;
    const auto product = std::ranges::find_if(inputs, [&](const Variable& x) {
      if (!x.node().is(op::reshape) || x.dims() != dims || dims.empty()) return false;
      const Variable& rows = x.node().inputs[0];
      return rows.rank() == 2 && rows.dim(1) == dims.back() && is_product(rows, 2);
    });
    if (product == inputs.end()) return std::nullopt;
    const Dims matrix = product->node().inputs[0].dims();
    for (Variable& input : inputs) {
      if (input.dims() == Dims{dims.back()}) continue;
      if (input.dims() != dims || !is_dense(input)) return std::nullopt;
      input = reshaped(input, matrix);
    }
    return Variables{reshaped(apply(*node->op, inputs), dims)};
  });
}

}  // namespace weft
