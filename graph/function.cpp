#include "weft/graph/function.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/primitives.h"
#include "weft/graph/slot.h"
#include "weft/graph/traversal.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

Variables leaves_of(const Variables& roots, const Op& op) {
  Variables leaves;
  for (const auto& node : sorted_nodes(roots)) {
    if (node->is(op)) leaves.emplace_back(node);
  }
  return leaves;
}

bool holds(const Variables& variables, const Variable& variable) {
  return std::ranges::find(variables, variable) != variables.end();
}

// A lazy value stays lazy: the same initializer and seed give the copy the same numbers.
Variable cloned(const Variable& original, Cloning cloning) {
  const Slot& slot = *original.node().slot;
  const bool is_lazy = !slot.is_initialized();
  if (cloning == Cloning::freeze) {
    return is_lazy ? constant(original.name(), original.type(), slot.initializer(), slot.seed())
                   : constant(original.value(), original.name());
  }
  const ParameterOptions options{.trainable = original.is_trainable(), .seed = slot.seed()};
  return is_lazy ? parameter(original.name(), original.type(), slot.initializer(), options)
                 : parameter(original.name(), original.value(), options);
}

// Applies `rule` inside the bodies of nodes too.
Variables rewrite_throughout(const Variables& roots, const Rule& rule) {
  return rewrite(roots, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    std::optional<Attributes> changed;
    for (const auto& [name, value] : node->attributes.entries()) {
      const auto* body = std::get_if<std::shared_ptr<const Function>>(&value);
      if (body == nullptr) continue;
      const Variables outputs = rewrite_throughout((*body)->outputs(), rule);
      if (outputs == (*body)->outputs()) continue;
      if (!changed) changed = node->attributes;
      changed->set(name, std::make_shared<const Function>((*body)->inputs(), outputs));
    }
    return changed ? make_node(*node->op, inputs, *changed, node->name) : rule(node, inputs);
  });
}

// Two applications of one Function must not drop out the same elements. Nodes that share a stream, such as those of a
// body and of its gradient, still do.
Variables with_new_random_streams(const Variables& roots) {
  std::unordered_map<int64_t, int64_t> streams;
  return rewrite_throughout(roots, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (!node->is(op::random)) return std::nullopt;
    const auto [stream, is_new] = streams.try_emplace(node->attributes.integer("stream"));
    if (is_new) stream->second = static_cast<int64_t>(next_seed());
    return make_node(op::random, inputs, Attributes(node->attributes).set("stream", stream->second));
  });
}

Variables substitute_at(std::string_view call, Location location, const Variables& roots, const Replacements& swaps) {
  try {
    return substitute(roots, swaps);
  } catch (const Error& error) {
    const CallSite site(call, location);
    CallSite::reject(error.what());
  }
}

}  // namespace

Function::Function(Variables inputs, Variables outputs) : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  std::unordered_set<Variable> listed;
  std::unordered_set<std::string_view> names;
  for (const Variable& input : inputs_) {
    const bool is_input = input.kind() == Variable::Kind::input;
    if (!is_input && input.kind() != Variable::Kind::placeholder) {
      fail("a Function's inputs are Inputs or Placeholders, got {}", describe(input.node()));
    }
    if (!listed.insert(input).second) fail("{} is listed twice among a Function's inputs", describe(input.node()));
    if (is_input && !names.insert(input.name()).second) fail("a Function has two inputs named \"{}\"", input.name());
  }
  for (const Variable& needed : leaves_of(outputs_, op::input)) {
    if (!listed.contains(needed)) fail("a Function needs {}, which is not among its inputs", describe(needed.node()));
  }
}

const Variable& Function::output() const {
  if (outputs_.size() != 1) fail("expected a Function of one output, got one of {}", outputs_.size());
  return outputs_[0];
}

Variables Function::parameters() const { return leaves_of(outputs_, op::parameter); }
Variables Function::placeholders() const { return leaves_of(outputs_, op::placeholder); }

Variables Function::trainable_parameters() const {
  Variables result = parameters();
  std::erase_if(result, [](const Variable& parameter) { return !parameter.is_trainable(); });
  return result;
}

Variables Function::find_all(std::string_view name) const {
  Variables found;
  for (const auto& node : sorted_nodes(joined(inputs_, outputs_))) {
    if (node->name == name) found.emplace_back(node);
  }
  return found;
}

Variable Function::find(std::string_view name) const {
  const Variables found = find_all(name);
  if (found.size() != 1) fail("expected one variable named \"{}\", found {}", name, found.size());
  return found[0];
}

Variables Function::operator()(const Variables& arguments, Location location) const {
  if (arguments.size() != inputs_.size()) {
    const CallSite site("Function", location);
    CallSite::reject(text("expected {} arguments, got {}", inputs_.size(), arguments.size()));
  }
  Replacements swaps;
  for (size_t i = 0; i < inputs_.size(); ++i) swaps.emplace_back(inputs_[i], arguments[i]);
  return substitute_at("Function", location, with_new_random_streams(outputs_), swaps);
}

Variable Function::operator()(const Operand& argument) const {
  output();
  return (*this)(Variables{argument}, argument.location())[0];
}

Function Function::replace(const Replacements& replacements, Location location) const {
  const Variables outputs = substitute_at("replace", location, outputs_, replacements);
  const Variables before = joined(leaves_of(outputs_, op::input), placeholders());
  const Variables needed = leaves_of(outputs, op::input);
  const Variables after = joined(needed, leaves_of(outputs, op::placeholder));
  Variables inputs = inputs_;
  std::erase_if(inputs, [&](const Variable& input) {
    const bool is_swapped = std::ranges::count(replacements, input, &Replacements::value_type::first) != 0;
    return (is_swapped || holds(before, input)) && !holds(after, input);
  });
  for (const Variable& input : needed) {
    if (!holds(inputs, input)) inputs.push_back(input);
  }
  return {inputs, outputs};
}

Function Function::clone(Cloning cloning) const {
  const auto rule = [&](const std::shared_ptr<const Node>& node, const Variables& inputs) -> std::optional<Variables> {
    if (cloning != Cloning::share && node->is(op::parameter)) return Variables{cloned(Variable(node), cloning)};
    if (cloning != Cloning::freeze) return std::nullopt;
    // A frozen model behaves as in evaluation: its statistics stay, and it normalizes by them.
    if (node->is(op::with_update) || node->is(op::by_mode)) return Variables{inputs[0]};
    return std::nullopt;
  };
  return {inputs_, rewrite_throughout(outputs_, rule)};
}

std::string to_string(const Function& function) {
  std::unordered_map<Variable, std::string> labels;
  const auto list = [&](const Variables& variables) {
    std::string result;
    for (const Variable& variable : variables) result += (result.empty() ? "" : ", ") + labels.at(variable);
    return result;
  };
  std::string lines;
  for (const auto& node : sorted_nodes(joined(function.inputs(), function.outputs()))) {
    const Variables outputs = outputs_of(node);
    for (const Variable& output : outputs) labels.emplace(output, text("%{}", labels.size()));
    lines += text("{} = {}({})", list(outputs), node->op->name, list(node->inputs));
    if (!node->name.empty()) lines += text(" \"{}\"", node->name);
    if (Variable(node).kind() == Variable::Kind::output && !node->attributes.entries().empty()) {
      lines += text(" {{{}}}", node->attributes);
    }
    for (const Type& type : node->types) lines += text(" : {}", type);
    lines += '\n';
  }
  return lines + text("return {}\n", list(function.outputs()));
}

}  // namespace weft
