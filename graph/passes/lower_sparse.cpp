#include "weft/graph/passes/lower_sparse.h"

#include <algorithm>
#include <unordered_map>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/sparse.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sparse_primitives.h"

namespace weft {
namespace {

std::optional<Variables> multiply_sparsely(const std::shared_ptr<const Node>& node, const Variables& inputs) {
  const std::optional<SparseEntries> entries = node->is(op::matmul) ? entries_of(inputs[0]) : std::nullopt;
  if (!entries) return std::nullopt;
  return Variables{sparse_product(*entries, inputs[0].dim(0), inputs[1])};
}

// Adds the three arrays of `input` to `inputs`.
SparseEntries declare_arrays(const Variable& input, Variables& inputs) {
  const CallSite site(input.node().origin);
  const Dim count = entry_count(input);
  const Variable values = placeholder(input.name() + ".values", {input.dtype(), {count}});
  const Variable columns = placeholder(input.name() + ".columns", {i64, {count}});
  const Variable row_offsets = placeholder(input.name() + ".row_offsets", {i64, {input.dim(0) + 1}});
  inputs.insert(inputs.end(), {values, columns, row_offsets});
  return {values, segment_ids(row_offsets, count), columns};
}

Variable densify(const Variable& input, const SparseEntries& entries) {
  const Dim count = entries.values.dim(0);
  const Variable places = entries.rows * size_value(input.dim(1)) + entries.columns;
  const Variables flat =
      make_node(op::scatter_add, {reshape(entries.values, {1, count, 1}), reshape(places, {1, count})},
                {{"dims", Dims{element_count(input.dims())}}}, "densify " + input.name());
  return reshape(flat[0], input.dims());
}

}  // namespace

Graph lower_sparse(const Graph& graph) {
  if (std::ranges::none_of(graph.inputs, is_sparse)) return graph;
  Variables inputs;
  std::unordered_map<Variable, SparseEntries> arrays;
  for (const Variable& input : graph.inputs) {
    if (is_sparse(input)) {
      arrays.emplace(input, declare_arrays(input, inputs));
    } else {
      inputs.push_back(input);
    }
  }
  const auto use_arrays = [&](const std::shared_ptr<const Node>& node, const Variables&) -> std::optional<Variables> {
    if (node->is(op::sparse_entries)) {
      const auto& [values, rows, columns] = arrays.at(node->inputs[0]);
      return Variables{values, rows, columns};
    }
    const auto found = arrays.find(Variable(node));
    return found == arrays.end() ? std::nullopt : std::optional(Variables{densify(found->first, found->second)});
  };
  Graph result = rewrite(rewrite(graph, multiply_sparsely), use_arrays);
  result.inputs = std::move(inputs);
  return result;
}

}  // namespace weft
