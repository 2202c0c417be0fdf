#include "weft/graph/traversal.h"

#include <algorithm>
#include <queue>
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

// The nodes that `roots` need without passing through a variable for which `is_cut` holds. Taking the newest first
// brings all the ways to a node together, and needs no table of those seen, which a large graph would miss the cache
// in.
template <class IsCut>
NodeList nodes_above(const Variables& roots, const IsCut& is_cut) {
  using Entry = std::pair<uint64_t, const Variable*>;
  const auto is_older = [](const Entry& a, const Entry& b) { return a.first < b.first; };
  std::priority_queue<Entry, std::vector<Entry>, decltype(is_older)> waiting;
  const auto visit = [&](const Variable& variable) {
    if (!is_cut(variable)) waiting.emplace(variable.node().id, &variable);
  };
  std::ranges::for_each(roots, visit);
  NodeList nodes;
  while (!waiting.empty()) {
    const auto [id, variable] = waiting.top();
    while (!waiting.empty() && waiting.top().first == id) waiting.pop();
    nodes.push_back(variable->shared_node());
    std::ranges::for_each(nodes.back()->inputs, visit);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

// What the results of nodes have become. The nodes are added in order.
class Images {
 public:
  explicit Images(const VariableMap& outside) : outside_(outside) {}

  void add(const Node& node, Variables&& outputs) {
    ids_.push_back(node.id);
    firsts_.push_back(images_.size());
    for (size_t index = 0; index < node.types.size(); ++index) images_.push_back(std::move(outputs.at(index)));
  }

  Variables of(const Variables& variables) const {
    Variables images;
    images.reserve(variables.size());
    for (const Variable& variable : variables) {
      const auto swapped = outside_.find(variable);
      images.push_back(swapped != outside_.end() ? swapped->second
                                                 : images_[firsts_[place_of(variable.node().id)] + variable.index()]);
    }
    return images;
  }

 private:
  // Most inputs are recent, so the search widens from the end.
  size_t place_of(uint64_t id) const {
    size_t span = 1;
    while (span < ids_.size() && ids_[ids_.size() - span] > id) span *= 4;
    return std::lower_bound(ids_.end() - std::min(span, ids_.size()), ids_.end(), id) - ids_.begin();
  }

  const VariableMap& outside_;
  std::vector<uint64_t> ids_;
  std::vector<size_t> firsts_;
  Variables images_;
};

// Applies `rule` to `nodes` in order. `outside` has what stands for the variables outside them.
Variables rewrite(const Variables& roots, const NodeList& nodes, const VariableMap& outside, const Rule& rule) {
  Images images(outside);
  // After the first change every node is made again, changed or not, so that their order stays as it was.
  bool has_changed = !outside.empty();
  for (const auto& node : nodes) {
    const CallSite site(node->origin);
    Variables inputs = images.of(node->inputs);
    std::optional<Variables> outputs = rule(node, inputs);
    has_changed = has_changed || outputs;
    if (!outputs) outputs = has_changed ? rebuild(node, std::move(inputs)) : outputs_of(node);
    images.add(*node, *std::move(outputs));
  }
  return images.of(roots);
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
  const auto fits = [&](const Variable& old, const Variable& replacement) {
    return old.dtype() == replacement.dtype() && sizes.match(old.dims(), replacement.dims());
  };
  // A size such as `n + 1` may come before the replacement that binds its symbols, so it gets a second try.
  Replacements doubtful;
  for (const auto& [old, replacement] : replacements) {
    if (!fits(old, replacement)) doubtful.emplace_back(old, replacement);
  }
  for (const auto& [old, replacement] : doubtful) {
    if (fits(old, replacement)) continue;
    fail("{}: expected {} in its place, got {}", describe(old.node()), Type{old.dtype(), sizes.substitute(old.dims())},
         replacement.type());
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
