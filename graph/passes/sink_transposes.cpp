#include "weft/graph/passes/sink_transposes.h"

#include <algorithm>
#include <numeric>

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

// Empty if `x` is no transpose.
Integers permutation_of(const Variable& x) {
  return x.node().is(op::transpose) ? x.node().attributes.integers("permutation") : Integers{};
}

bool moves_channels_first(const Integers& permutation) {
  return permutation.size() >= 3 && permutation[0] == 0 &&
         permutation[1] == static_cast<int64_t>(permutation.size()) - 1 &&
         std::is_sorted(permutation.begin() + 2, permutation.end());
}

// The order to compute in: the one that all the leading operands share or, failing that, channels-last.
Integers preferred_order(const Variables& leading) {
  for (const Variable& operand : leading) {
    const Integers permutation = permutation_of(operand);
    const auto agrees = [&](const Variable& other) { return permutation_of(other) == permutation; };
    if (moves_channels_first(permutation) || std::ranges::all_of(leading, agrees)) return permutation;
  }
  return {};
}

// The operands whose layout decides the cost.
Variables leading_operands(const Node& node, Variables inputs) {
  if (node.op->scalar) std::erase_if(inputs, [&](const Variable& input) { return input.dims() != node.types[0].dims; });
  if (node.is(op::concat)) std::erase_if(inputs, [](const Variable& input) { return input.node().is(op::broadcast); });
  return inputs;
}

template <class T>
std::vector<T> unpermuted(const std::vector<T>& entries, const Integers& permutation) {
  std::vector<T> result(entries.size());
  for (size_t axis = 0; axis < entries.size(); ++axis) result[permutation[axis]] = entries[axis];
  return result;
}

// The node's attributes with axis i renamed to permutation[i].
Attributes renumbered(const Node& node, const Integers& permutation) {
  Attributes attributes = node.attributes;
  if (node.is(op::concat)) attributes.set("axis", permutation[attributes.integer("axis")]);
  if (node.is(op::reduce)) {
    Integers axes;
    for (const int64_t axis : attributes.integers("axes")) axes.push_back(permutation[axis]);
    std::ranges::sort(axes);
    attributes.set("axes", axes);
  }
  if (node.is(op::slice)) {
    attributes.set("starts", unpermuted(attributes.dims("starts"), permutation));
    attributes.set("steps", unpermuted(attributes.integers("steps"), permutation));
    attributes.set("dims", unpermuted(attributes.dims(), permutation));
  }
  return attributes;
}

Integers matrix_transposition(size_t rank) {
  Integers permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

// A reshape that only joins axes which are neighbours before the transpose too, done before it. Null for any other.
Variable joined_before_transposing(const Variable& x, const Dims& dims) {
  const Integers permutation = permutation_of(x);
  Integers starts;  // Of each new axis, among the source's.
  size_t axis = 0;
  for (const Dim& wanted : dims) {
    if (axis == permutation.size()) return {};
    starts.push_back(permutation[axis]);
    for (Dim size = x.dims()[axis++]; size != wanted; size = size * x.dims()[axis++]) {
      if (axis == permutation.size() || permutation[axis] != permutation[axis - 1] + 1) return {};
    }
  }
  if (axis == 0 || axis != permutation.size()) return {};
  Integers order = starts;
  for (int64_t& place : order) place = std::ranges::count_if(starts, [&](int64_t start) { return start < place; });
  return transposed(reshaped(x.node().inputs[0], unpermuted(dims, order)), order);
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  const auto uses = count_uses(graph);
  return rewrite(graph, [&](const auto& node, Variables inputs) -> std::optional<Variables> {
    if (node->is(op::transpose)) {
      const Integers& permutation = node->attributes.integers("permutation");
      const Node& source = inputs[0].node();
      // A matmul reads either order for free.
      if (source.is(op::matmul) && node->inputs[0].node().is(op::matmul) && uses.at(node->inputs[0]) == 1 &&
          permutation == matrix_transposition(permutation.size())) {
        return make_node(op::matmul,
                         {transposed(source.inputs[1], permutation), transposed(source.inputs[0], permutation)});
      }
      return Variables{transposed(inputs[0], permutation)};
    }
    if (node->is(op::reshape)) {
      if (const Variable joined = joined_before_transposing(inputs[0], node->types[0].dims)) return Variables{joined};
    }
    if (!node->op->scalar && !node->is(op::reduce) && !node->is(op::slice) && !node->is(op::concat))
      return std::nullopt;
    const Integers permutation = preferred_order(leading_operands(*node, inputs));
    if (permutation.empty()) return std::nullopt;
    for (Variable& input : inputs) input = transposed(with_rank(input, permutation.size()), inverse_of(permutation));
    return Variables{transposed(apply(*node->op, inputs, renumbered(*node, permutation)), permutation)};
  });
}

}  // namespace weft
