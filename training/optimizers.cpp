#include "weft/training/optimizers.h"

#include <limits>

#include "weft/graph/node.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/tensor/text.h"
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

std::vector<Update> adam_updates(const AdamOptions& options, const Variables& parameters, const Variables& gradients,
                                 const Variable& rate) {
  const CallSite site("adam", Location::current());
  // The bias corrections are scalars that all Parameters share, which leaves each element one root and one division.
  const Variable steps_done = scalar_state("adam.steps");
  const Variable step = steps_done + 1;
  const Variable step_size = rate / (1 - pow(options.beta1, step));
  const Variable root_correction = 1 / sqrt(1 - pow(options.beta2, step));

  std::vector<Update> updates = {{steps_done, step}};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Descent descent(parameters[i], gradients[i], options);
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
  return {.rate = options.rate, .updates = std::bind_front(adam_updates, options)};
}

}  // namespace weft
