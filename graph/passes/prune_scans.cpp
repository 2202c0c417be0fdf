#include "weft/graph/passes/prune_scans.h"

#include <unordered_set>

#include "weft/graph/control_primitives.h"
#include "weft/graph/passes/patterns.h"

namespace weft {
namespace {

// Null for each output that is dropped; nothing if the scan stays as it is.
std::optional<Variables> pruned(const Node& scan, const Variables& inputs, const std::vector<bool>& is_read) {
  const Function& body = scan.attributes.function("body");
  const ScanParts<Variable> parts(scan, body.inputs());
  const auto keeps = [&](size_t output) { return output < parts.states.size() || is_read[output]; };
  Variables results;
  for (size_t i = 0; i < is_read.size(); ++i) {
    if (keeps(i)) results.push_back(body.outputs()[i]);
  }

  const Variables placeholders = Function({}, results).placeholders();
  const std::unordered_set<Variable> needed(placeholders.begin(), placeholders.end());
  Variables arguments;
  Variables kept_inputs = {inputs[0]};
  int64_t sequences = 0;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const bool is_sequence = i < parts.sequences.size();
    const bool is_state = !is_sequence && i < parts.sequences.size() + parts.states.size();
    if (!is_state && !needed.contains(body.inputs()[i])) continue;
    sequences += is_sequence ? 1 : 0;
    arguments.push_back(body.inputs()[i]);
    kept_inputs.push_back(inputs[1 + i]);
  }
  if (results.size() == is_read.size() && kept_inputs.size() == inputs.size()) return std::nullopt;

  Attributes attributes = scan.attributes;
  attributes.set("sequences", sequences).set("body", std::make_shared<const Function>(arguments, results));
  const Variables kept = make_node(op::scan, kept_inputs, attributes, scan.name);
  Variables outputs(is_read.size());
  auto next = kept.begin();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (keeps(i)) outputs[i] = *next++;
  }
  return outputs;
}

}  // namespace

Graph prune_scans(const Graph& graph) {
  Graph result = graph;
  // A backward scan that reads less lets its forward scan give less.
  for (bool changed = true; changed;) {
    changed = false;
    const auto uses = count_uses(result);
    result = rewrite(result, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
      if (!node->is(op::scan)) return std::nullopt;
      std::vector<bool> is_read;
      for (const Variable& output : outputs_of(node)) is_read.push_back(uses.contains(output));
      std::optional<Variables> outputs = pruned(*node, inputs, is_read);
      changed = changed || outputs;
      return outputs;
    });
  }
  return result;
}

}  // namespace weft
