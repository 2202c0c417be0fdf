#include "weft/serialization/onnx/scope.h"

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/onnx/idioms.h"
#include "weft/serialization/onnx/table.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

constexpr size_t max_depth = 32;
// Functions and unrolled loops let a short file stand for any number of nodes.
constexpr size_t max_added_nodes = 200'000;

bool has_value(const AttributeDef& attribute) { return !std::holds_alternative<std::monostate>(attribute.value); }

}  // namespace

Scope::Scope(Import& import) : import_(import), opsets_(import.model.opsets) {
  const GraphDef& graph = import.model.graph;
  for (const ValueDef& input : graph.inputs) import.names.insert(input.name);
  for (const auto& [name, tensor] : graph.initializers) import.names.insert(name);
  for (const NodeDef& node : graph.nodes) import.names.insert(node.outputs.begin(), node.outputs.end());
}

Scope::Scope(const Scope& parent, const Opsets& opsets)
    : import_(parent.import_), opsets_(opsets), depth_(parent.depth_ + 1), is_in_subgraph_(parent.is_in_subgraph_) {
  if (depth_ > max_depth) fail("functions and subgraphs are nested more than {} deep", max_depth);
}

int64_t Scope::opset(std::string_view domain) const {
  for (const Opsets* opsets : {&opsets_, &import_.model.opsets}) {
    if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
  }
  return 0;
}

const Item& Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->items_.find(name); found != scope->items_.end()) return found->second;
  }
  fail("no input, initializer or earlier node gives the value \"{}\"", name);
}

void Scope::define(const std::string& name, Item item) {
  if (!items_.emplace(name, std::move(item)).second) fail("two values are named \"{}\"", name);
}

Variable Scope::tensor(const Item& item) const {
  if (const auto* variable = std::get_if<Variable>(&item)) return *variable;
  if (const auto* stored = std::get_if<std::shared_ptr<Stored>>(&item)) return import_.leaves.read(**stored);
  fail("expected a tensor, but got {}", std::holds_alternative<Variables>(item) ? "a sequence" : "nothing");
}

Variables Scope::tensors(const Items& items) const {
  Variables result;
  for (const Item& item : items) result.push_back(tensor(item));
  return result;
}

Items Scope::run(const GraphDef& graph, Items inputs) {
  for (const auto& [name, tensor] : graph.initializers) define(name, import_.leaves.initializer(name, tensor));
  size_t count = 0;
  for (const ValueDef& input : graph.inputs) {
    if (!graph.initializers.contains(input.name) && count++ < inputs.size()) define(input.name, inputs[count - 1]);
  }
  if (count != inputs.size()) fail("its graph takes {} inputs, but is given {}", count, inputs.size());
  for (const NodeDef& node : graph.nodes) lower(node);
  Items outputs;
  for (const ValueDef& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

Items Scope::run_subgraph(const GraphDef& graph, Items inputs) const {
  Scope inner(*this, opsets_);
  inner.outer_ = this;
  inner.arguments_ = arguments_;
  inner.is_in_subgraph_ = true;
  return inner.run(graph, std::move(inputs));
}

Variables Scope::run_function(const FunctionDef& function, Call& call) const {
  std::vector<AttributeDef> arguments = function.attributes;
  for (AttributeDef& argument : arguments) {
    const auto given = std::ranges::find(call.node().attributes, argument.name, &AttributeDef::name);
    if (given != call.node().attributes.end()) argument = *given;
    call.ignore(argument.name);  // The body's nodes read it.
  }
  Items inputs;
  for (size_t i = 0; i < function.body.inputs.size(); ++i) inputs.push_back(item_input(call, i));
  Scope inner(*this, function.opsets);
  inner.arguments_ = &arguments;
  return give(call, inner.run(function.body, std::move(inputs)));
}

void Scope::lower(const NodeDef& node) {
  try {
    if (!is_main() && ++import_.lowered_nodes > max_added_nodes) {
      fail("functions and loops expand to more than {} nodes", max_added_nodes);
    }
    if (std::ranges::all_of(node.attributes, &std::string::empty, &AttributeDef::reference))
      return lower_resolved(node);
    if (arguments_ == nullptr) fail("an attribute refers to that of a function, outside any");
    NodeDef resolved = node;
    for (AttributeDef& attribute : resolved.attributes) {
      const auto argument = std::ranges::find(*arguments_, attribute.reference, &AttributeDef::name);
      if (argument != arguments_->end()) attribute.value = argument->value;
    }
    std::erase_if(resolved.attributes, [](const AttributeDef& a) { return !a.reference.empty() && !has_value(a); });
    lower_resolved(resolved);
  } catch (const Error& error) {
    fail("node \"{}\" ({}, opset {}): {}", node.label(), node.full_type(), opset(node.domain), error.what());
  }
}

void Scope::lower_resolved(const NodeDef& node) {
  Call call(node, *this);
  const AgreementSite place(text("the node \"{}\"", node.label()), freed().symbols());
  Variables results;
  if (const auto function = import_.model.functions.find(node.function_key());
      function != import_.model.functions.end()) {
    results = run_function(function->second, call);
  } else {
    const Operator* op = find_operator(node.full_type());
    if (op == nullptr) fail("unsupported operator");
    const CallSite site(op->name, Location());
    results = op->lower(call);
    results.resize(std::min(results.size(), node.outputs.size()));
    for (Variable& result : results) {
      if (result) result = recognized(result, *this);
    }
    import_.freed.follow(call, results);
  }
  call.expect_all_read();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!call.wants_output(i)) continue;
    if (i < results.size() && results[i]) define(node.outputs[i], with_names(sizes().settled(results[i]), node, i));
    if (!items_.contains(node.outputs[i])) fail("its output {}, \"{}\", is not supported", i, node.outputs[i]);
  }
}

// Lowerings tell weights and Constants by their kind, so those stay bare.
Variable Scope::with_names(Variable x, const NodeDef& node, size_t output) {
  if (!is_main() || x.node().slot) return x;
  if (output == 0 && !node.name.empty() && import_.names.insert(node.name).second) x = named(x, node.name);
  return named(x, node.outputs[output]);
}

Item item_input(Call& call, size_t index) {
  if (!call.has_input(index)) return {};
  call.ignore_input(index);  // It is read here instead.
  return call.scope().find(call.node().inputs[index]);
}

Variables give(Call& call, const Items& items) {
  Variables tensors(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* tensor = std::get_if<Variable>(&items[i])) {
      tensors[i] = *tensor;
    } else if (call.wants_output(i)) {
      call.scope().define(call.node().outputs[i], items[i]);
    }
  }
  return tensors;
}

}  // namespace weft::onnx_import
