#include "weft/serialization/onnx/export/builder.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "weft/serialization/arrays/formats.h"
#include "weft/tensor/text.h"

namespace weft::onnx_export {
namespace {

constexpr size_t most_compared_bytes = 256;

using ValueSet = std::unordered_set<ValueId>;

void note_reads(const OnnxNode& node, ValueSet& read) {
  read.insert(node.inputs.begin(), node.inputs.end());
  for (const OnnxGraph& body : node.bodies) {
    for (const OnnxNode& inner : body.nodes) note_reads(inner, read);
  }
}

void rename(std::vector<OnnxNode>& nodes, const std::unordered_map<ValueId, ValueId>& renamed) {
  for (OnnxNode& node : nodes) {
    for (ValueIds* values : {&node.inputs, &node.outputs}) {
      for (ValueId& value : *values) value = renamed.contains(value) ? renamed.at(value) : value;
    }
    for (OnnxGraph& body : node.bodies) rename(body.nodes, renamed);
  }
}

}  // namespace

std::string Builder::unique(const std::string& name) {
  std::string result = name;
  while (!taken_.try_emplace(result).second) result = text("{}_{}", name, ++taken_[name]);
  return result;
}

ValueId Builder::value(const std::string& name) {
  names_.push_back(name.empty() ? name : unique(name));
  return names_.size() - 1;
}

ValueId Builder::initializer(const Tensor& tensor, const std::string& name) {
  const Tensor host = tensor.to(Device::cpu()).dense();
  const auto make = [&] { return initializers_.emplace(value(name), host).first->first; };
  if (!name.empty() || host.byte_size() > most_compared_bytes) return make();
  ValueId& known = small_initializers_[text("{}{}{}", host.dtype(), host.shape(), bytes_of(host))];
  if (known == 0) known = make();
  return known;
}

ValueId Builder::integers(const Integers& values) { return initializer(Tensor::from({std::ssize(values)}, values)); }

ValueId Builder::add(std::string_view op_type, ValueIds inputs, Attributes attributes) {
  return add({std::string(op_type), std::move(inputs), std::move(attributes)}, 1)[0];
}

ValueIds Builder::add(OnnxNode node, size_t output_count) {
  const bool is_shared = node.bodies.empty() && !node.op_type.starts_with("Random");
  const std::string key = text("{}{}{}", node.op_type, node.inputs, node.attributes);
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.made.find(key); is_shared && found != scope.made.end()) return found->second;
  }
  while (node.outputs.size() < output_count) node.outputs.push_back(value());
  if (is_shared) scopes_.back().made.emplace(key, node.outputs);
  return scopes_.back().nodes.emplace_back(std::move(node)).outputs;
}

void Builder::open() { scopes_.emplace_back(); }

OnnxGraph Builder::close(OnnxGraph graph, const ValueIds& results) {
  ValueSet read(results.begin(), results.end());
  ValueSet made;
  for (OnnxNode& node : std::views::reverse(scopes_.back().nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueId value) { return read.contains(value); })) continue;
    note_reads(node, read);
    made.insert(node.outputs.begin(), node.outputs.end());
    graph.nodes.push_back(std::move(node));
  }
  std::ranges::reverse(graph.nodes);
  scopes_.pop_back();

  // A node can write one output directly. Any other is a copy.
  std::unordered_map<ValueId, ValueId> renamed;
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId output = graph.outputs[i].value;
    if (output == results[i] || (made.contains(results[i]) && renamed.emplace(results[i], output).second)) continue;
    graph.nodes.push_back({.op_type = "Identity", .inputs = {results[i]}, .outputs = {output}});
  }
  rename(graph.nodes, renamed);
  return graph;
}

void Builder::name_values(const OnnxGraph& graph) {
  for (const Port& input : graph.inputs) {
    if (names_[input.value].empty()) names_[input.value] = unique("argument");
  }
  for (const OnnxNode& node : graph.nodes) {
    for (const OnnxGraph& body : node.bodies) name_values(body);
    for (const ValueId output : node.outputs) {
      if (names_[output].empty()) names_[output] = unique(node.op_type);
    }
  }
}

OnnxModel Builder::finish(OnnxGraph graph) {
  name_values(graph);
  ValueSet read;
  for (const OnnxNode& node : graph.nodes) note_reads(node, read);
  OnnxModel model = {.graph = std::move(graph)};
  for (const auto& [value, tensor] : initializers_) {
    if (!read.contains(value)) continue;
    if (names_[value].empty()) names_[value] = unique("constant");
    model.initializers.emplace_back(value, tensor);
  }
  model.names = std::move(names_);
  return model;
}

}  // namespace weft::onnx_export
