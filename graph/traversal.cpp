#include "weft/graph/traversal.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

using VariableMap = std::unordered_map<Variable, Variable>;

Variables substitute(const Variables& roots, const VariableMap& swaps, Bindings sizes);

// Inputs, Placeholders, Parameters and Constants are known by identity, so they are never made again.
bool has_identity(const std::shared_ptr<const Node>& node) { return Variable(node).kind() != Variable::Kind::output; }

// A body that has none of the sizes stays itself, so that its node is not made, and run, a second time.
std::shared_ptr<const Function> with_sizes(const std::shared_ptr<const Function>& body, const Bindings& sizes) {
  Variables inputs;
  VariableMap swaps;
  for (const Variable& input : body->inputs()) {
    const Type type = {input.dtype(), sizes.substitute(input.dims())};
    inputs.push_back(swaps[input] = type == input.type() ? input : placeholder(input.name(), type));
  }
  const Variables outputs = substitute(body->outputs(), swaps, sizes);
  if (inputs == body->inputs() && outputs == body->outputs()) return body;
  return std::make_shared<const Function>(inputs, outputs);
}

Attributes with_sizes(const Attributes& attributes, const Bindings& sizes) {
  Attributes result = attributes;
  if (sizes.entries().empty()) return result;
  for (const auto& [name, value] : attributes.entries()) {
    if (const auto* dims = std::get_if<Dims>(&value)) result.set(name, sizes.substitute(*dims));
    if (const auto* body = std::get_if<std::shared_ptr<const Function>>(&value)) {
      result.set(name, with_sizes(*body, sizes));
    }
  }
  return result;
}

// The offsets of whatever sequence takes the place of those that `node` describes.
Variable offsets_after(const std::shared_ptr<const Node>& node, const VariableMap& swaps, const Bindings& sizes) {
  const Dim& axis = node->attributes.dims()[0];
  const bool stays = sizes.substitute(axis) == axis;
  for (const auto& [old, replacement] : swaps) {
    // Each application of a Function makes its derived axes anew, so that those of its copies never share a name.
    if (old.rank() == 0 || old.dim(0) != axis || (stays && old.kind() != Variable::Kind::input)) continue;
    if (const Variable offsets = find_offsets(replacement)) return offsets;
  }
  if (stays) return Variable(node);
  fail("expected a sequence for the axis {}, got a plain axis of size {}", axis, sizes.substitute(axis));
}

// The nodes that `roots` need without passing through a variable for which `is_cut` holds.
template <class IsCut>
NodeList nodes_above(const Variables& roots, const IsCut& is_cut) {
  NodeList nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Variable& variable) {
    if (!is_cut(variable) && seen.insert(&variable.node()).second) nodes.push_back(variable.shared_node());
  };
  std::ranges::for_each(roots, visit);
  for (size_t next = 0; next < nodes.size(); ++next) std::ranges::for_each(nodes[next]->inputs, visit);
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

// Applies `rule` to `nodes` in order. `images` starts with what stands for the variables outside them.
Variables rewrite(const Variables& roots, const NodeList& nodes, VariableMap images, const Rule& rule) {
  const auto images_of = [&](Variables variables) {
    for (Variable& variable : variables) variable = images.at(variable);
    return variables;
  };
  images.reserve(nodes.size());
  // After the first change every node is made again, changed or not, so that their order stays as it was.
  bool has_changed = !images.empty();
  for (const auto& node : nodes) {
    const CallSite site(node->origin);
    Variables inputs = images_of(node->inputs);
    std::optional<Variables> outputs = rule(node, inputs);
    has_changed = has_changed || outputs;
    if (!outputs) outputs = has_changed ? rebuild(node, std::move(inputs)) : outputs_of(node);
    for (size_t index = 0; index < node->types.size(); ++index)
      images.emplace(Variable(node, index), outputs->at(index));
  }
  return images_of(roots);
}

Variables substitute(const Variables& roots, const VariableMap& swaps, Bindings sizes) {
  const NodeList nodes = nodes_above(roots, [&](const Variable& variable) { return swaps.contains(variable); });
  return rewrite(roots, nodes, swaps, [&](const std::shared_ptr<const Node>& node, const Variables& inputs) {
    if (has_identity(node)) return outputs_of(node);
    // Other data gives another size.
    if (node->is(op::range) && inputs != node->inputs) {
      const Dim& symbol = node->attributes.dims()[0];
      sizes.set(to_string(symbol), fresh_symbol(symbol));
    }
    if (node->is(op::offsets)) return Variables{offsets_after(node, swaps, sizes)};
    Attributes attributes = with_sizes(node->attributes, sizes);
    if (inputs == node->inputs && attributes == node->attributes) return outputs_of(node);
    return make_node(*node->op, inputs, std::move(attributes), node->name);
  });
}

}  // namespace

NodeList sorted_nodes(const Variables& roots) {
  return nodes_above(roots, [](const Variable&) { return false; });
}

Variables rebuild(const std::shared_ptr<const Node>& node, Variables inputs) {
  if (has_identity(node)) return outputs_of(node);
  const CallSite site(node->origin);
  return make_node(*node->op, std::move(inputs), node->attributes, node->name);
}

Variables rewrite(const Variables& roots, const Rule& rule) { return rewrite(roots, sorted_nodes(roots), {}, rule); }

Variables substitute(const Variables& roots, const Replacements& replacements) {
  Bindings sizes;
  for (const auto& [old, replacement] : replacements) {
    if (old.dtype() != replacement.dtype() || !sizes.match(old.dims(), replacement.dims())) {
      fail("{}: expected {} in its place, got {}", describe(old.node()),
           Type{old.dtype(), sizes.substitute(old.dims())}, replacement.type());
    }
  }
  return substitute(roots, {replacements.begin(), replacements.end()}, sizes);
}

std::vector<std::string> symbols_in(const Attributes& attributes) {
  std::vector<std::string> names;
  for (const Attributes::Entry& entry : attributes.entries()) {
    const auto* dims = std::get_if<Dims>(&entry.value);
    if (dims == nullptr) continue;
    for (const Dim& dim : *dims) {
      for (const auto& symbol : free_symbols(dim)) names.push_back(symbol->name);
    }
  }
  return names;
}

Closure close_over(const Variables& arguments, const Variables& results, std::string_view local) {
  std::unordered_set<const Node*> inside;
  for (const Variable& argument : arguments) inside.insert(&argument.node());
  const auto is_inside = [&](const Variable& variable) { return inside.contains(&variable.node()); };

  Closure closure;
  Variables inputs = arguments;
  VariableMap swaps;
  const auto capture = [&](const Variable& variable) {
    // A scalar Constant stays where it is used, so that it can become a literal of a kernel.
    const bool is_literal = variable.kind() == Variable::Kind::constant && variable.rank() == 0;
    if (is_inside(variable) || is_literal || swaps.contains(variable)) return;
    closure.captured.push_back(variable);
    inputs.push_back(swaps[variable] = placeholder(variable.name(), variable.type()));
  };
  for (const auto& node : sorted_nodes(results)) {
    const bool is_local =
        !local.empty() && !has_identity(node) && std::ranges::count(symbols_in(node->attributes), local) != 0;
    if (!is_local && std::ranges::none_of(node->inputs, is_inside)) continue;
    inside.insert(node.get());
    std::ranges::for_each(node->inputs, capture);
  }
  std::ranges::for_each(results, capture);
  closure.body = std::make_shared<const Function>(inputs, substitute(results, swaps, {}));
  return closure;
}

}  // namespace weft
