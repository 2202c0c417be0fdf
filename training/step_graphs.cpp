#include "weft/training/step_graphs.h"

#include <algorithm>
#include <unordered_set>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/specialize.h"
#include "weft/tensor/text.h"
#include "weft/training/batch_program.h"
#include "weft/training/divergence.h"
#include "weft/training/loss_scale.h"
#include "weft/training/state.h"
#include "weft/training/used_rows.h"

namespace weft {
namespace {

Variables parameters_to_train(const Operand& loss, const TrainerOptions& options) {
  const CallSite site("Trainer", loss);
  Variables parameters;
  if (options.parameters) {
    parameters = *options.parameters;
  } else {
    parameters = leaves_of({loss}, Variable::Kind::parameter);
    std::erase_if(parameters, [](const Variable& parameter) { return !parameter.is_trainable(); });
  }
  if (parameters.empty()) CallSite::reject("there is no Parameter to train");
  for (const Variable& parameter : parameters) {
    if (parameter.kind() != Variable::Kind::parameter) {
      CallSite::reject(text("only Parameters can be trained, but got {}", describe(parameter.node())));
    }
  }
  return parameters;
}

Variables transformed(const Variables& parameters, const Variables& gradients, const GradientTransform& transform) {
  if (!transform) return gradients;
  Variables result = transform(parameters, gradients);
  if (!std::ranges::equal(result, gradients, {}, &Variable::type, &Variable::type)) {
    fail("transform_gradients must give one gradient for each Parameter, of that Parameter's type");
  }
  return result;
}

}  // namespace

// No CallSite spans this, since it would hide the user's lines in the nodes of the model and its gradients.
StepGraphs::StepGraphs(const Operand& loss, const Tally& tally, const Optimizer& optimizer, const Variable& rate,
                       const TrainerOptions& options, bool is_split)
    : batch(specialize({.outputs = {loss, tally.batch_samples()}, .updates = tally.updates()}, Mode::training)) {
  const Operand objective(batch.outputs[0], loss.location());
  const Variable samples = batch.outputs[1];
  batch.outputs.pop_back();
  if (options.device.is_cpu()) {
    batch.outputs.push_back(finite_guard(objective));
  } else {
    brake.emplace(tally.total_loss());
  }
  for (const Update& set : batch.updates) {
    if (std::ranges::count(tally.updates(), set.state, &Update::state) == 0) statistics.push_back(set.state);
  }

  const Variables parameters = parameters_to_train(objective, options);
  if (options.precision == f16) loss_scale = make_loss_scale();
  Variables slopes =
      loss_scale ? scaled_gradients(objective, parameters, loss_scale) : gradients(objective, parameters);
  if (!is_split) {
    std::ranges::move(descend(parameters, slopes, optimizer, rate, options), std::back_inserter(batch.updates));
    return;
  }

  const Variable count = sums.emplace_back(scalar_state("gradient.samples"));
  batch.updates.push_back({count, count + samples});
  const Variables row_uses = lazy_row_uses(optimizer, parameters, slopes, rate);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Variable total = sums.emplace_back(optimizer_state(parameters[i], "gradient"));
    batch.updates.push_back({total, total + widen(slopes[i]) * cast(samples, total.dtype())});
    slopes[i] = cast(total * cast(1 / count, total.dtype()), parameters[i].dtype());
    if (!row_uses[i]) continue;
    const Variable uses = sums.emplace_back(zeroed_state(parameters[i].name() + ".uses", row_uses[i].type()));
    batch.updates.push_back({uses, uses + row_uses[i]});
    slopes[i] = by_used_rows(slopes[i], uses);
  }
  update = Graph{.updates = descend(parameters, slopes, optimizer, rate, options)};
  for (const Variable& total : sums) update->updates.push_back({total, zeros_like(total)});
}

std::vector<Update> StepGraphs::descend(const Variables& parameters, const Variables& gradients,
                                        const Optimizer& optimizer, const Variable& rate,
                                        const TrainerOptions& options) {
  if (!optimizer.updates) fail("the optimizer has no `updates` function");
  std::vector<Update> updates =
      optimizer.updates(parameters, transformed(parameters, gradients, options.transform_gradients), rate);
  if (options.average_decay) average(parameters, *options.average_decay, updates);
  return loss_scale ? skipping_overflow(updates, parameters, gradients, loss_scale) : updates;
}

void StepGraphs::average(const Variables& parameters, double decay, std::vector<Update>& updates) {
  if (!(decay >= 0 && decay <= 1)) fail("average_decay must be in [0, 1], but is {}", decay);
  const std::unordered_set<Variable> trained(parameters.begin(), parameters.end());
  const Variable count = scalar_state("average.steps");
  const Variable share = maximum(1 / (count + 1), 1 - decay);
  for (const auto& [state, next] : std::vector(updates)) {
    if (!trained.contains(state)) continue;
    const Variable mean = parameter(state.name(), state.value(), {.trainable = state.is_trainable(), .seed = 0});
    const Variable old = widen(mean);
    updates.push_back({mean, cast(old + cast(share, old.dtype()) * (widen(next) - old), mean.dtype())});
    averages.emplace_back(state, mean);
  }
  updates.push_back({count, count + 1});
}

}  // namespace weft
