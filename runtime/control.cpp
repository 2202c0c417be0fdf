#include "weft/runtime/control.h"

#include <algorithm>
#include <numeric>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/runtime/loop_limit.h"
#include "weft/tensor/text.h"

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

size_t row_bytes(const Layout& layout) {
  return static_cast<size_t>(element_count(Shape(layout.shape.begin() + 1, layout.shape.end()))) *
         size_of(layout.dtype);
}

// A 0, and the lengths of the sequences, rising. Nothing is kept for each step: empty tokens can be any number.
std::vector<int64_t> sorted_lengths(const ControlCall& call) {
  const Node& node = *call.step.step->node;
  std::vector<int64_t> offsets(static_cast<size_t>(call.step.inputs[0].shape[0]));
  call.queue.read(offsets.data(), call.arguments[0], offsets.size() * sizeof(int64_t));
  const int64_t tokens = call.bindings.evaluate(node.attributes.dims()[0]);
  if (offsets.front() != 0 || offsets.back() != tokens || !std::ranges::is_sorted(offsets)) {
    fail("{}: its offsets do not rise from 0 to {}", describe(node), tokens);
  }
  std::adjacent_difference(offsets.begin(), offsets.end(), offsets.begin());
  std::ranges::sort(offsets);
  return offsets;
}

void run_scan(const ControlCall& call) {
  const Node& node = *call.step.step->node;
  const ScanParts<Address> given(node, call.arguments.first(node.inputs.size()).subspan(1));
  const auto results = call.arguments.subspan(node.inputs.size());
  const auto finals = results.first(given.states.size());
  const auto stacked = results.subspan(finals.size());
  const std::vector<int64_t> lengths = sorted_lengths(call);
  Bindings bindings = call.bindings;
  call.bodies[0].run(bindings, given.states, finals);

  Addresses inputs(given.sequences.size());
  inputs.insert(inputs.end(), finals.begin(), finals.end());
  inputs.insert(inputs.end(), given.captured.begin(), given.captured.end());
  Addresses outputs(stacked.size());
  std::vector<size_t> input_rows(given.sequences.size());
  std::vector<size_t> output_rows(stacked.size());
  for (size_t i = 0; i < input_rows.size(); ++i) input_rows[i] = row_bytes(call.step.inputs[1 + i]);
  for (size_t i = 0; i < output_rows.size(); ++i) output_rows[i] = row_bytes(call.step.outputs[finals.size() + i]);

  const std::string rows(scan_rows);
  const bool is_reversed = node.attributes.integer("reverse") != 0;
  const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  for (int64_t done = 0, tokens_done = 0; done < lengths.back(); ++done) {
    const int64_t step = is_reversed ? lengths.back() - 1 - done : done;
    const int64_t live = lengths.end() - std::ranges::upper_bound(lengths, step);
    const auto first = static_cast<size_t>(is_reversed ? tokens - tokens_done - live : tokens_done);
    tokens_done += live;
    for (size_t i = 0; i < input_rows.size(); ++i) inputs[i] = {given.sequences[i].device + first * input_rows[i]};
    for (size_t i = 0; i < output_rows.size(); ++i) outputs[i] = {stacked[i].device + first * output_rows[i]};
    bindings.set(rows, live);
    call.queue.heed_stop();
    call.bodies[1].run(bindings, inputs, outputs);
  }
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
