#include "weft/graph/passes/patterns.h"

#include <algorithm>
#include <cmath>

#include "weft/graph/primitives.h"

namespace weft {

std::optional<double> literal_of(const Variable& variable) {
  const Variable* source = &variable;
  while (is_view(source->node())) source = &source->node().inputs.front();
  if (!source->node().is(op::constant) || element_count(source->dims()) != 1) return std::nullopt;
  const double number = source->value().item();
  if (is_integer(source->dtype()) && std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

std::unordered_map<Variable, size_t> count_uses(const Graph& graph) {
  std::unordered_map<Variable, size_t> uses;
  const Variables roots = graph.roots();
  for (const Variable& root : roots) ++uses[root];
  for (const auto& node : sorted_nodes(roots)) {
    for (const Variable& input : node->inputs) ++uses[input];
  }
  return uses;
}

Integers inverse_of(const Integers& permutation) {
  Integers inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) inverse[permutation[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

Variable reshaped(const Variable& x, const Dims& dims) {
  if (x.dims() == dims) return x;
  const Node& node = x.node();
  if (node.is(op::reshape)) return reshaped(node.inputs[0], dims);
  if (node.is(op::broadcast) && element_count(node.inputs[0].dims()) == 1) {
    return broadcasted(reshaped(node.inputs[0], {}), dims);
  }
  return apply(op::reshape, {x}, {{"dims", dims}});
}

Variable transposed(const Variable& x, const Integers& permutation) {
  Dims dims;
  Integers moved;  // Where the axes that matter come from.
  for (const int64_t axis : permutation) {
    dims.push_back(x.dims()[axis]);
    if (dims.back() != 1) moved.push_back(axis);
  }
  const Node& node = x.node();
  if (node.is(op::transpose)) {
    Integers combined;
    for (const int64_t axis : permutation) combined.push_back(node.attributes.integers("permutation")[axis]);
    return transposed(node.inputs[0], combined);
  }
  if (std::ranges::is_sorted(moved)) return reshaped(x, dims);
  if (node.is(op::broadcast)) return broadcasted(transposed(with_rank(node.inputs[0], x.rank()), permutation), dims);
  return apply(op::transpose, {x}, {{"permutation", permutation}});
}

Variable broadcasted(const Variable& x, const Dims& dims) {
  if (x.node().is(op::broadcast) && x.dims() != dims) return broadcasted(x.node().inputs[0], dims);
  Dims aligned = x.dims();
  aligned.insert(aligned.begin(), dims.size() - x.rank(), 1);
  return aligned == dims ? reshaped(x, dims) : apply(op::broadcast, {x}, {{"dims", dims}});
}

Variable with_rank(const Variable& x, size_t rank) {
  Dims dims = x.dims();
  dims.insert(dims.begin(), rank - x.rank(), 1);
  return reshaped(x, dims);
}

}  // namespace weft
