#include "weft/training/optimizers.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/tensor/text.h"
#include "weft/training/name_patterns.h"
#include "weft/training/state.h"
#include "weft/training/used_rows.h"

namespace weft {
namespace {

void check_range(std::string_view option, double value, double limit = std::numeric_limits<double>::infinity()) {
  const bool is_inside = value >= 0 && value < limit;
  if (!is_inside) fail("{} must be in [0, {}), but is {}", option, limit, value);
}

// A Parameter, or in a lazy update its used rows, with the gradient and any weight decay, in the dtype that the update
// is computed in.
struct Descent {
  template <class Options>
  Descent(const Variable& parameter, const Variable& loss_gradient, const Options& options)
      : parameter(parameter),
        dtype(arithmetic_type(parameter.dtype())),
        rows(options.lazy ? used_rows(loss_gradient) : std::nullopt),
        gradient(cast(rows ? rows->gradient : loss_gradient, dtype)),
        value(cast(read(parameter), dtype)) {
    if (options.weight_decay != 0) gradient = gradient + options.weight_decay * value;
  }

  // Of the Parameter, or of state in its shape.
  Variable read(const Variable& state) const { return rows ? gather(state, rows->indices) : state; }
  Update write(const Variable& state, const Variable& next) const {
    return {state, rows ? apply(op::put_rows, {state, rows->indices, next}) : next};
  }

  // Moves the Parameter's state of that name by the share `1 - keep` toward `sample`, and gives the result.
  Variable track(std::string_view name, double keep, const Variable& sample, std::vector<Update>& updates) const {
    const Variable state = optimizer_state(parameter, name);
    Variable next = keep * read(state) + (1 - keep) * sample;
    updates.push_back(write(state, next));
    return next;
  }

  Update subtract(const Variable& change) const { return write(parameter, cast(value - change, parameter.dtype())); }

  Variable parameter;
  DType dtype;
  std::optional<UsedRows> rows;
  Variable gradient;
  Variable value;
};

std::vector<Update> sgd_updates(const SgdOptions& options, const Variables& parameters, const Variables& gradients,
                                const Variable& rate) {
  const CallSite site("sgd", Location::current());
  std::vector<Update> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Descent descent(parameters[i], gradients[i], options);
    Variable direction = descent.gradient;
    if (options.momentum != 0) {
      const Variable velocity = optimizer_state(parameters[i], "velocity");
      const Variable next_velocity = options.momentum * descent.read(velocity) + descent.gradient;
      updates.push_back(descent.write(velocity, next_velocity));
      direction = options.nesterov ? descent.gradient + options.momentum * next_velocity : next_velocity;
    }
    updates.push_back(descent.subtract(cast(rate, descent.dtype) * direction));
  }
  return updates;
}

std::vector<Update> adam_updates(const AdamOptions& options, double shrinkage, const Variables& parameters,
                                 const Variables& gradients, const Variable& rate) {
  const CallSite site("adam", Location::current());
  // The bias corrections are scalars that all Parameters share, which leaves each element one root and one division.
  const Variable steps_done = scalar_state("adam.steps");
  const Variable step = steps_done + 1;
  const Variable step_size = rate / (1 - pow(options.beta1, step));
  const Variable root_correction = 1 / sqrt(1 - pow(options.beta2, step));
  const Variable kept = 1 - rate * shrinkage;

  std::vector<Update> updates = {{steps_done, step}};
  for (size_t i = 0; i < parameters.size(); ++i) {
    Descent descent(parameters[i], gradients[i], options);
    if (shrinkage != 0) descent.value = descent.value * cast(kept, descent.dtype);
    const Variable first = optimizer_state(parameters[i], "first_moment");
    const Variable second = optimizer_state(parameters[i], "second_moment");
    const Variable old_first = descent.read(first);
    const Variable next_first = old_first + (1 - options.beta1) * (descent.gradient - old_first);
    const Variable next_second =
        options.beta2 * descent.read(second) + (1 - options.beta2) * descent.gradient * descent.gradient;
    const Variable denominator = sqrt(next_second) * cast(root_correction, descent.dtype) + options.epsilon;
    updates.push_back(descent.write(first, next_first));
    updates.push_back(descent.write(second, next_second));
    updates.push_back(descent.subtract(cast(step_size, descent.dtype) * next_first / denominator));
  }
  return updates;
}

std::vector<Update> adagrad_updates(const AdagradOptions& options, const Variables& parameters,
                                    const Variables& gradients, const Variable& rate) {
  const CallSite site("adagrad", Location::current());
  const Variable steps_done = scalar_state("adagrad.steps");
  const Variable step_size = rate / (1 + steps_done * options.rate_decay);
  std::vector<Update> updates = {{steps_done, steps_done + 1}};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Descent descent(parameters[i], gradients[i], options);
    const Variable squares = optimizer_state(parameters[i], "squares");
    const Variable next_squares = descent.read(squares) + square(descent.gradient);
    const Variable denominator = sqrt(next_squares + options.initial_sum) + options.epsilon;
    updates.push_back(descent.write(squares, next_squares));
    updates.push_back(descent.subtract(cast(step_size, descent.dtype) * descent.gradient / denominator));
  }
  return updates;
}

std::vector<Update> rmsprop_updates(const RmspropOptions& options, const Variables& parameters,
                                    const Variables& gradients, const Variable& rate) {
  const CallSite site("rmsprop", Location::current());
  std::vector<Update> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Descent descent(parameters[i], gradients[i], options);
    Variable spread = descent.track("mean_square", options.alpha, square(descent.gradient), updates);
    // Rounding can take the difference below 0 where the gradient hardly changes.
    if (options.centered)
      spread = relu(spread - square(descent.track("mean", options.alpha, descent.gradient, updates)));
    Variable direction = descent.gradient / (sqrt(spread) + options.epsilon);
    if (options.momentum != 0) {
      const Variable velocity = optimizer_state(parameters[i], "velocity");
      direction = options.momentum * descent.read(velocity) + direction;
      updates.push_back(descent.write(velocity, direction));
    }
    updates.push_back(descent.subtract(cast(rate, descent.dtype) * direction));
  }
  return updates;
}

std::vector<Update> adadelta_updates(const AdadeltaOptions& options, const Variables& parameters,
                                     const Variables& gradients, const Variable& rate) {
  const CallSite site("adadelta", Location::current());
  std::vector<Update> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Descent descent(parameters[i], gradients[i], options);
    const Variable spread = descent.track("mean_square", options.rho, square(descent.gradient), updates);
    const Variable changes = optimizer_state(parameters[i], "mean_square_change");
    const Variable old_changes = descent.read(changes);
    const Variable change = sqrt((old_changes + options.epsilon) / (spread + options.epsilon)) * descent.gradient;
    updates.push_back(descent.write(changes, options.rho * old_changes + (1 - options.rho) * square(change)));
    updates.push_back(descent.subtract(cast(rate, descent.dtype) * change));
  }
  return updates;
}

// The last group takes what the others leave.
std::vector<Update> grouped_updates(const std::vector<ParameterGroup>& groups, const Variables& parameters,
                                    const Variables& gradients, const Variable& rate) {
  std::unordered_map<Variable, size_t> group_of;
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Variable& parameter : matching(parameters, groups[group].patterns)) group_of.emplace(parameter, group);
  }
  std::vector<Variables> members(groups.size());
  std::vector<Variables> slopes(groups.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const size_t group = group_of.emplace(parameters[i], groups.size() - 1).first->second;
    members[group].push_back(parameters[i]);
    slopes[group].push_back(gradients[i]);
  }
  std::vector<Update> updates;
  for (size_t group = 0; group < groups.size(); ++group) {
    if (members[group].empty()) continue;
    const Optimizer& optimizer = groups[group].optimizer;
    const Variable own_rate = rate * (optimizer.rate / groups.back().optimizer.rate);
    std::ranges::move(optimizer.updates(members[group], slopes[group], own_rate), std::back_inserter(updates));
  }
  return updates;
}

void check_limit(double limit) {
  if (!(limit > 0)) fail("the limit of clipping must be above 0, but is {}", limit);
}

}  // namespace

Variable optimizer_state(const Variable& parameter, std::string_view name) {
  return zeroed_state(text("{}.{}", parameter.name(), name), {arithmetic_type(parameter.dtype()), parameter.dims()});
}

Optimizer sgd(const SgdOptions& options) {
  check_range("rate", options.rate);
  check_range("momentum", options.momentum, 1);
  check_range("weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) fail("nesterov needs a momentum above 0");
  return {.rate = options.rate, .updates = std::bind_front(sgd_updates, options)};
}

Optimizer adam(const AdamOptions& options) {
  check_range("rate", options.rate);
  check_range("beta1", options.beta1, 1);
  check_range("beta2", options.beta2, 1);
  check_range("epsilon", options.epsilon);
  check_range("weight_decay", options.weight_decay);
  return {.rate = options.rate, .updates = std::bind_front(adam_updates, options, 0.0)};
}

Optimizer adamw(const AdamWOptions& options) {
  check_range("weight_decay", options.weight_decay);
  const AdamOptions plain = {options.rate, options.beta1, options.beta2, options.epsilon, 0, options.lazy};
  return {.rate = adam(plain).rate, .updates = std::bind_front(adam_updates, plain, options.weight_decay)};
}

Optimizer adagrad(const AdagradOptions& options) {
  check_range("rate", options.rate);
  check_range("rate_decay", options.rate_decay);
  check_range("initial_sum", options.initial_sum);
  check_range("epsilon", options.epsilon);
  check_range("weight_decay", options.weight_decay);
  return {.rate = options.rate, .updates = std::bind_front(adagrad_updates, options)};
}

Optimizer rmsprop(const RmspropOptions& options) {
  check_range("rate", options.rate);
  check_range("alpha", options.alpha, 1);
  check_range("epsilon", options.epsilon);
  check_range("momentum", options.momentum, 1);
  check_range("weight_decay", options.weight_decay);
  return {.rate = options.rate, .updates = std::bind_front(rmsprop_updates, options)};
}

Optimizer adadelta(const AdadeltaOptions& options) {
  check_range("rate", options.rate);
  check_range("rho", options.rho, 1);
  check_range("epsilon", options.epsilon);
  check_range("weight_decay", options.weight_decay);
  return {.rate = options.rate, .updates = std::bind_front(adadelta_updates, options)};
}

Optimizer grouped(const Optimizer& rest, std::vector<ParameterGroup> groups) {
  if (!(rest.rate > 0))
    fail("with groups, the main rate must be above 0; freeze the Parameters that should not change");
  groups.push_back({.optimizer = rest});
  for (const ParameterGroup& group : groups) {
    check_range("rate", group.optimizer.rate);
    if (!group.optimizer.updates) fail("the optimizer of a group has no `updates` function");
  }
  return {.rate = rest.rate, .updates = std::bind_front(grouped_updates, std::move(groups))};
}

GradientTransform clip_by_norm(double limit) {
  check_limit(limit);
  return [limit](const Variables& /*parameters*/, Variables gradients) {
    const CallSite site("clip_by_norm", Location::current());
    Variable squares = scalar(0, f64);
    for (const Variable& gradient : gradients) squares = squares + cast(sum(square(widen(gradient))), f64);
    const Variable factor = minimum(limit / (sqrt(squares) + 1e-6), 1);
    for (Variable& gradient : gradients) gradient = gradient * cast(factor, gradient.dtype());
    return gradients;
  };
}

GradientTransform clip_by_value(double limit) {
  check_limit(limit);
  return [limit](const Variables& /*parameters*/, Variables gradients) {
    for (Variable& gradient : gradients) gradient = clip(gradient, -limit, limit);
    return gradients;
  };
}

}  // namespace weft
