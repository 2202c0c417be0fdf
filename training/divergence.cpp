#include "weft/training/divergence.h"

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sparse.h"
#include "weft/tensor/text.h"
#include "weft/training/batch_program.h"

namespace weft {
namespace {

enum class Health : uint8_t { finite, infinite, nan };
using HealthMap = std::unordered_map<Variable, Health>;

// Of each floating-point variable on the way to `loss` that is not finite. Nothing if the run fails.
std::optional<HealthMap> examine(const Variable& loss, const Batch& batch, const TrainerOptions& options, Device device,
                                 int64_t step) try {
  Variables examined;
  Graph graph;
  for (const auto& node : sorted_nodes({loss})) {
    for (const Variable& value : outputs_of(node)) {
      if (!is_floating(value.dtype()) || is_sparse(value)) continue;
      examined.push_back(value);
      graph.outputs.push_back(sum(cast(is_nan(value), f32)));
      graph.outputs.push_back(sum(cast(logical_not(is_finite(value)), f32)));
    }
  }
  BatchProgram program(graph, Mode::training, device, options.executor, options.precision);
  program.executor().set_run_count(step - 1);
  const Values counts = program.run(batch);
  HealthMap health;
  for (size_t i = 0; i < examined.size(); ++i) {
    if (counts[2 * i + 1].data().item() == 0) continue;
    health[examined[i]] = counts[2 * i].data().item() > 0 ? Health::nan : Health::infinite;
  }
  return health;
} catch (const Error&) {
  return std::nullopt;
}

// Follows the earliest input of that health for as long as there is one.
Variable source_of(Variable value, Health wanted, const HealthMap& health) {
  while (true) {
    Variable earliest;
    for (const Variable& input : value.node().inputs) {
      const auto entry = health.find(input);
      if (entry == health.end() || entry->second != wanted) continue;
      if (!earliest || input.node().id < earliest.node().id) earliest = input;
    }
    if (!earliest) return value;
    value = earliest;
  }
}

// The newest Parameter before `value` and the first name after it, which place it in a model that a config or a file
// describes.
std::string surroundings(const Variable& value, const Variable& loss) {
  std::string words;
  const Variables weights = leaves_of({value}, Variable::Kind::parameter);
  if (!weights.empty()) words = text(", after the Parameter \"{}\"", weights.back().name());
  std::unordered_set<const Node*> later = {&value.node()};
  for (const auto& node : sorted_nodes({loss})) {
    if (std::ranges::none_of(node->inputs, [&](const Variable& x) { return later.contains(&x.node()); })) continue;
    if (!node->name.empty()) return text("{}, on the way to \"{}\"", words, node->name);
    later.insert(node.get());
  }
  return words;
}

std::string cause_at(const Variable& source, const Variable& loss, Health health) {
  const std::string_view what = health == Health::nan ? "NaN" : "infinity";
  if (source.kind() == Variable::Kind::input) return text("the input \"{}\" holds {}", source.name(), what);
  if (source.kind() == Variable::Kind::parameter) {
    return text("the Parameter \"{}\" holds {}, as after a gradient that is not finite", source.name(), what);
  }
  return text("the first node to give {} is {}, {}{}; the learning rate may be too high", what, describe(source.node()),
              source.type(), surroundings(source, loss));
}

}  // namespace

Variable finite_guard(const Variable& loss) {
  const CallSite site("the check that the loss is finite", loss.node().origin.location);
  return checked_indices(cast(logical_not(is_finite(loss)), i64), 1);
}

void throw_if_diverges(const Variable& loss, const Batch& batch, const TrainerOptions& options, int64_t step) {
  // The step's own device rounds and overflows as the step did, but may have no room for a second Program.
  std::optional<HealthMap> found = examine(loss, batch, options, options.device, step);
  if (!found && !options.device.is_cpu()) found = examine(loss, batch, options, Device::cpu(), step);
  if (!found || !found->contains(loss)) return;
  const HealthMap& health = *found;
  const Variable first_nan = source_of(loss, Health::nan, health);
  Variable source = source_of(first_nan, Health::infinite, health);
  // An infinity that the model spells out, as in a mask, is not the fault.
  const bool is_spelled_out = source.kind() == Variable::Kind::constant ||
                              (source.kind() == Variable::Kind::output && source.node().inputs.empty());
  if (is_spelled_out) source = first_nan;
  fail("the loss became {} at step {}: {}", health.at(loss) == Health::nan ? "NaN" : "infinite", step,
       cause_at(source, loss, health.at(source)));
}

}  // namespace weft
