#include "weft/training/fine_tuning.h"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_set>

#include "weft/graph/leaves.h"
#include "weft/graph/primitives.h"
#include "weft/graph/traversal.h"
#include "weft/tensor/text.h"
#include "weft/training/batch_program.h"
#include "weft/training/config/setting.h"
#include "weft/training/name_patterns.h"

namespace weft {
namespace {

constexpr size_t names_shown = 8;

bool matches(const std::string& name, const std::string& pattern) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// The end of a message for a name that is not among `variables`.
std::string suggestions(std::string_view name, const Variables& variables) {
  if (variables.empty()) return "there are none";
  Names names;
  for (const Variable& variable : variables) names.emplace_back(variable.name());
  std::string last;
  for (size_t i = variables.size() - std::min(variables.size(), names_shown); i < variables.size(); ++i) {
    last += text("\n  \"{}\" {}", names[i], variables[i].type());
  }
  return text("the nearest name is \"{}\", and the last ones are:{}", nearest_name(name, names), last);
}

Variables named_results(const Function& model) {
  Variables results;
  for (const auto& node : sorted_nodes(model.outputs())) {
    if (!node->name.empty() && !node->slot) results.emplace_back(node);
  }
  return results;
}

// Whether the markers on top of `x` set one of `states`.
bool updates_any(Variable x, const std::unordered_set<Variable>& states) {
  for (; x.node().is(op::with_update); x = Variable(x.node().inputs[0])) {
    if (states.contains(x.node().inputs[1])) return true;
  }
  return false;
}

}  // namespace

Variables matching(const Variables& parameters, const std::vector<std::string>& patterns) {
  std::unordered_set<Variable> found;
  for (const std::string& pattern : patterns) {
    bool is_used = false;
    for (const Variable& parameter : parameters) {
      if (!matches(parameter.name(), pattern)) continue;
      is_used = true;
      found.insert(parameter);
    }
    if (!is_used) fail("no Parameter matches \"{}\"; {}", pattern, suggestions(pattern, parameters));
  }
  Variables result = parameters;
  std::erase_if(result, [&](const Variable& parameter) { return !found.contains(parameter); });
  return result;
}

Function cut(const Function& model, const std::vector<std::string>& names) {
  const Variables candidates = named_results(model);
  Variables outputs;
  for (const std::string& name : names) {
    const auto count = std::ranges::count(candidates, name, &Variable::name);
    if (count == 0) fail("the model has no value named \"{}\"; {}", name, suggestions(name, candidates));
    if (count > 1) fail("the model has {} values named \"{}\"", count, name);
    outputs.push_back(*std::ranges::find(candidates, name, &Variable::name));
  }
  return needing_only(model.inputs(), outputs);
}

Function freeze(const Function& model, const std::vector<std::string>& patterns) {
  const Variables chosen = matching(model.parameters(), patterns);
  const std::unordered_set<Variable> frozen(chosen.begin(), chosen.end());
  const auto rule = [&](const std::shared_ptr<const Node>& node, const Variables& inputs) -> std::optional<Variables> {
    if (const Variable leaf(node); frozen.contains(leaf)) return Variables{constant(leaf.value(), leaf.name())};
    const bool stays = (node->is(op::with_update) && frozen.contains(node->inputs[1])) ||
                       (node->is(op::by_mode) && updates_any(node->inputs[1], frozen));
    return stays ? std::optional(Variables{inputs[0]}) : std::nullopt;
  };
  return {model.inputs(), rewrite(model.outputs(), rule)};
}

}  // namespace weft
