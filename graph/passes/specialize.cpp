#include "weft/graph/passes/specialize.h"

#include <unordered_map>

#include "weft/graph/passes/bodies.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

// A second update of one Parameter starts from the result of the first.
void add_update(Graph& graph, std::unordered_map<Variable, size_t>& places, const Update& update) {
  const auto [place, is_new] = places.emplace(update.state, graph.updates.size());
  if (is_new) {
    graph.updates.push_back(update);
  } else {
    Variable& next = graph.updates[place->second].next;
    next = substitute({update.next}, {{update.state, next}})[0];
  }
}

}  // namespace

Graph specialize(const Graph& graph, Mode mode) {
  const bool is_training = mode == Mode::training;
  // The branches go first, so that an update on the branch not taken goes with them.
  Graph chosen = rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (node->is(op::by_mode)) return Variables{inputs[is_training ? 1 : 0]};
    return std::nullopt;
  });
  chosen = rewrite_bodies(chosen, [&](const Graph& body) { return specialize(body, mode); });

  std::vector<Update> found;
  Graph result = rewrite(chosen, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (!node->is(op::with_update)) return std::nullopt;
    if (is_training) found.push_back({inputs[1], inputs[2]});
    return Variables{inputs[0]};
  });
  found.insert(found.end(), result.updates.begin(), result.updates.end());
  result.updates.clear();
  std::unordered_map<Variable, size_t> places;
  for (const Update& update : found) add_update(result, places, update);
  return result;
}

}  // namespace weft
