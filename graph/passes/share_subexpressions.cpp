#include "weft/graph/passes/share_subexpressions.h"

#include <bit>
#include <map>
#include <tuple>
#include <unordered_map>

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

size_t hash_of(const Node& node, const Variables& inputs) {
  size_t hash = std::hash<const Op*>()(node.op);
  for (const Variable& input : inputs) hash = hash * 1'000'003 + std::hash<Variable>()(input);
  // Thousands of slices may differ in nothing else.
  if (node.is(op::slice)) {
    for (const Dim& start : node.attributes.dims("starts")) hash = hash * 31 + start.known().value_or(0);
  }
  return hash;
}

}  // namespace

Graph share_subexpressions(const Graph& graph) {
  std::unordered_multimap<size_t, std::shared_ptr<const Node>> made;
  std::map<std::tuple<DType, size_t, uint64_t>, Variable> literals;
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    const Variable first(node);
    if (first.kind() != Variable::Kind::output) {
      const std::optional<double> number = literal_of(first);
      if (!number) return std::nullopt;
      const std::tuple key(first.dtype(), first.rank(), std::bit_cast<uint64_t>(*number));
      return Variables{literals.emplace(key, first).first->second};
    }
    const size_t hash = hash_of(*node, inputs);
    for (auto [entry, end] = made.equal_range(hash); entry != end; ++entry) {
      const Node& other = *entry->second;
      if (other.op == node->op && other.inputs == inputs && other.attributes == node->attributes) {
        return outputs_of(entry->second);
      }
    }
    return outputs_of(made.emplace(hash, rebuild(node, inputs)[0].shared_node())->second);
  });
}

}  // namespace weft
