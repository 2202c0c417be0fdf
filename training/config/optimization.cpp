#include "weft/training/config/optimization.h"

#include <array>
#include <utility>

namespace weft {
namespace {

// The keys of a group, or else those of the optimizer's table.
struct OptimizerKeys {
  Setting operator[](std::string_view key) const { return group[key] ? group[key] : table[key]; }
  void read(std::string_view key, double& value) const { value = (*this)[key].real_or(value); }
  void read(std::string_view key, bool& value) const { value = (*this)[key].flag_or(value); }

  template <class Options>
  Options common() const {
    Options options;
    read("rate", options.rate);
    read("weight_decay", options.weight_decay);
    read("lazy", options.lazy);
    return options;
  }

  Setting table;
  Setting group;
};

template <class Options, Optimizer (*make)(const Options&)>
Optimizer read_adam(const OptimizerKeys& keys) {
  auto options = keys.common<Options>();
  keys.read("beta1", options.beta1);
  keys.read("beta2", options.beta2);
  keys.read("epsilon", options.epsilon);
  return make(options);
}

Optimizer read_sgd(const OptimizerKeys& keys) {
  auto options = keys.common<SgdOptions>();
  keys.read("momentum", options.momentum);
  keys.read("nesterov", options.nesterov);
  return sgd(options);
}

Optimizer read_adagrad(const OptimizerKeys& keys) {
  auto options = keys.common<AdagradOptions>();
  keys.read("rate_decay", options.rate_decay);
  keys.read("initial_sum", options.initial_sum);
  keys.read("epsilon", options.epsilon);
  return adagrad(options);
}

Optimizer read_rmsprop(const OptimizerKeys& keys) {
  auto options = keys.common<RmspropOptions>();
  keys.read("alpha", options.alpha);
  keys.read("epsilon", options.epsilon);
  keys.read("momentum", options.momentum);
  keys.read("centered", options.centered);
  return rmsprop(options);
}

Optimizer read_adadelta(const OptimizerKeys& keys) {
  auto options = keys.common<AdadeltaOptions>();
  keys.read("rho", options.rho);
  keys.read("epsilon", options.epsilon);
  return adadelta(options);
}

struct OptimizerKind {
  std::string_view name;
  Names own_keys;
  Optimizer (*read)(const OptimizerKeys& keys);

  Names keys_after(Names keys) const {
    keys.insert(keys.end(), {"rate", "weight_decay", "lazy"});
    keys.insert(keys.end(), own_keys.begin(), own_keys.end());
    return keys;
  }
};

std::vector<OptimizerKind> optimizer_kinds() {
  return {{"adam", {"beta1", "beta2", "epsilon"}, read_adam<AdamOptions, adam>},
          {"adamw", {"beta1", "beta2", "epsilon"}, read_adam<AdamWOptions, adamw>},
          {"sgd", {"momentum", "nesterov"}, read_sgd},
          {"adagrad", {"rate_decay", "initial_sum", "epsilon"}, read_adagrad},
          {"rmsprop", {"alpha", "epsilon", "momentum", "centered"}, read_rmsprop},
          {"adadelta", {"rho", "epsilon"}, read_adadelta}};
}

double factor_or(const Setting& setting, double fallback) { return setting ? setting.real(0) : fallback; }

double epochs_of(const Setting& table, const FitOptions& fit) {
  return static_cast<double>(table["epochs"].integer_or(fit.epochs, 1));
}

void read_constant(const Setting& table, FitOptions& /*fit*/) { table.allow({"name", "warm_up_steps"}); }

void read_step(const Setting& table, FitOptions& fit) {
  table.allow({"name", "warm_up_steps", "after_epochs", "factor"});
  fit.schedule = step_schedule(table["after_epochs"].integers(1), factor_or(table["factor"], 0.1));
}

void read_cosine(const Setting& table, FitOptions& fit) {
  table.allow({"name", "warm_up_steps", "epochs", "factor"});
  fit.schedule = cosine_schedule(epochs_of(table, fit), factor_or(table["factor"], 0));
}

void read_one_cycle(const Setting& table, FitOptions& fit) {
  table.allow({"name", "warm_up_steps", "epochs", "rise", "first_factor", "factor"});
  const OneCycleOptions defaults;
  fit.schedule = one_cycle_schedule(epochs_of(table, fit), {.rise = table["rise"].real_or(defaults.rise),
                                                            .first = factor_or(table["first_factor"], defaults.first),
                                                            .last = factor_or(table["factor"], defaults.last)});
}

void read_plateau(const Setting& table, FitOptions& fit) {
  table.allow({"name", "warm_up_steps", "factor", "patience", "threshold"});
  const Plateau defaults;
  fit.plateau = {.factor = table["factor"].real_or(defaults.factor),
                 .patience = table["patience"].integer_or(defaults.patience, 0),
                 .threshold = factor_or(table["threshold"], defaults.threshold)};
  fit.plateau->factor_after({});  // Checks the factor.
}

struct ScheduleKind {
  std::string_view name;
  void (*read)(const Setting& table, FitOptions& fit);
};

constexpr std::array schedules = {ScheduleKind{"constant", read_constant}, ScheduleKind{"step", read_step},
                                  ScheduleKind{"cosine", read_cosine}, ScheduleKind{"one_cycle", read_one_cycle},
                                  ScheduleKind{"plateau", read_plateau}};

}  // namespace

Optimizer read_optimizer(const Setting& table) {
  const OptimizerKind kind = table["name"].choose_or_first(optimizer_kinds());
  table.allow(kind.keys_after({"name", "groups", "clip_norm", "clip_value"}));
  Optimizer rest = table.blame([&] { return kind.read({table, table}); });
  const Setting list = table["groups"];
  if (!list) return rest;
  std::vector<ParameterGroup> groups;
  for (const Setting& group : list.items()) {
    group.allow(kind.keys_after({"match"}));
    groups.push_back({group["match"].strings(), group.blame([&] { return kind.read({table, group}); })});
  }
  Optimizer whole = table.blame([&] { return grouped(rest, std::move(groups)); });
  // A pattern that matches nothing shows only when the Parameters are known.
  return {whole.rate, [list, whole](const Variables& parameters, const Variables& gradients, const Variable& rate) {
            return list.blame([&] { return whole.updates(parameters, gradients, rate); });
          }};
}

GradientTransform read_clipping(const Setting& table) {
  const Setting norm = table["clip_norm"];
  const Setting value = table["clip_value"];
  if (norm && value) value.reject("expected clip_norm or clip_value, but got both");
  if (norm) return norm.blame([&] { return clip_by_norm(norm.real()); });
  return value ? value.blame([&] { return clip_by_value(value.real()); }) : GradientTransform();
}

void read_schedule(const Setting& table, FitOptions& fit) {
  table.blame([&] { table["name"].choose_or_first(schedules).read(table, fit); });
  fit.warm_up_steps = table["warm_up_steps"].integer_or(fit.warm_up_steps, 0);
}

}  // namespace weft
