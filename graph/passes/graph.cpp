#include "weft/graph/passes/graph.h"

namespace weft {

Variables Graph::roots() const {
  Variables result = outputs;
  for (const Update& update : updates) result.push_back(update.next);
  return result;
}

Graph Graph::with_roots(const Variables& roots) const {
  Graph result = *this;
  auto root = roots.begin();
  for (Variable& output : result.outputs) output = *root++;
  for (Update& update : result.updates) update.next = *root++;
  return result;
}

Graph rewrite(const Graph& graph, const Rule& rule) { return graph.with_roots(rewrite(graph.roots(), rule)); }

std::string to_string(const Graph& graph) { return to_string(Function(graph.inputs, graph.roots())); }

}  // namespace weft
