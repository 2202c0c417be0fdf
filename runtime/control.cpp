#include "weft/runtime/control.h"

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/runtime/loop_limit.h"
#include "weft/runtime/scan.h"

namespace weft {
namespace {

using Addresses = std::vector<Address>;

Graph graph_of(const Function& function) { return {function.inputs(), function.outputs(), {}}; }

// A loop keeps its states in its own outputs, so it starts by copying the initial ones there.
Graph copy_of(std::span<const Variable> values) {
  Graph graph;
  for (const Variable& value : values) graph.inputs.push_back(placeholder({}, value.type()));
  graph.outputs = graph.inputs;
  return graph;
}

// The body with `states.size()` of its outputs, from `first` on, written over those inputs.
Graph loop_of(const Function& body, std::span<const Variable> states, size_t first) {
  Graph graph{.inputs = body.inputs()};
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    if (i >= first && i - first < states.size()) {
      graph.updates.push_back({states[i - first], body.outputs()[i]});
    } else {
      graph.outputs.push_back(body.outputs()[i]);
    }
  }
  return graph;
}

bool holds(const Address& condition, LaunchQueue& queue) {
  uint8_t value = 0;
  queue.read(&value, condition, sizeof value);
  return value != 0;
}

void run_cond(const ControlCall& call) {
  const size_t count = call.step.inputs.size();
  Bindings bindings = call.bindings;
  Frame& branch = call.bodies[holds(call.arguments[0], call.queue) ? 0 : 1];
  branch.run(bindings, call.arguments.first(count).subspan(1), call.arguments.subspan(count));
}

void run_while(const ControlCall& call) {
  const auto given = call.arguments.first(call.step.inputs.size());
  const auto results = call.arguments.subspan(given.size());  // The condition, then the states.
  Bindings bindings = call.bindings;
  call.bodies[0].run(bindings, given.first(results.size()), results);

  Addresses inputs(results.begin() + 1, results.end());
  inputs.insert(inputs.end(), given.begin() + static_cast<ptrdiff_t>(results.size()), given.end());
  const LoopLimit::Counter counter(*call.step.step->node);
  while (holds(results[0], call.queue)) {
    counter.count_turn();
    call.bodies[1].run(bindings, inputs, results.first(1));
  }
}

}  // namespace

std::vector<Graph> bodies_of(const Node& node) {
  const std::span<const Variable> inputs = node.inputs;
  if (node.is(op::cond)) {
    return {graph_of(node.attributes.function("then")), graph_of(node.attributes.function("otherwise"))};
  }
  if (node.is(op::scan)) {
    const Function& body = node.attributes.function("body");
    return {copy_of(ScanParts<Variable>(node, inputs.subspan(1)).states),
            loop_of(body, ScanParts<Variable>(node, body.inputs()).states, 0)};
  }
  if (node.is(op::while_loop)) {
    const Function& body = node.attributes.function("body");
    const size_t states = node.types.size() - 1;
    return {copy_of(inputs.first(1 + states)), loop_of(body, std::span(body.inputs()).first(states), 1)};
  }
  return {};
}

void run_control(const ControlCall& call) {
  const Node& node = *call.step.step->node;
  if (node.is(op::scan)) run_scan(call);
  if (node.is(op::cond)) run_cond(call);
  if (node.is(op::while_loop)) run_while(call);
}

}  // namespace weft
