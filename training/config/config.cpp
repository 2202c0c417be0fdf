#include "weft/training/config/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "weft/graph/ops/losses.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr std::array losses = {
    Loss{"cross_entropy", true,
         [](const Operand& logits, const Operand& labels) { return cross_entropy(logits, labels); }},
    Loss{"squared_error", false, squared_error},
    Loss{"absolute_error", false, absolute_error},
};

Optimizer read_adam(const Setting& table) {
  table.allow({"name", "rate", "beta1", "beta2", "epsilon", "weight_decay", "lazy"});
  const AdamOptions defaults;
  return adam({.rate = table["rate"].real_or(defaults.rate),
               .beta1 = table["beta1"].real_or(defaults.beta1),
               .beta2 = table["beta2"].real_or(defaults.beta2),
               .epsilon = table["epsilon"].real_or(defaults.epsilon),
               .weight_decay = table["weight_decay"].real_or(defaults.weight_decay),
               .lazy = table["lazy"].flag_or(defaults.lazy)});
}

Optimizer read_sgd(const Setting& table) {
  table.allow({"name", "rate", "momentum", "nesterov", "weight_decay", "lazy"});
  const SgdOptions defaults;
  return sgd({.rate = table["rate"].real_or(defaults.rate),
              .momentum = table["momentum"].real_or(defaults.momentum),
              .nesterov = table["nesterov"].flag_or(defaults.nesterov),
              .weight_decay = table["weight_decay"].real_or(defaults.weight_decay),
              .lazy = table["lazy"].flag_or(defaults.lazy)});
}

struct OptimizerKind {
  std::string_view name;
  Optimizer (*read)(const Setting& table);
};

constexpr std::array optimizers = {OptimizerKind{"adam", read_adam}, OptimizerKind{"sgd", read_sgd}};

double read_factor(const Setting& setting, double fallback) {
  const double factor = setting.real_or(fallback);
  if (factor < 0) setting.reject(text("expected at least 0, but got {}", factor));
  return factor;
}

Schedule read_constant(const Setting& table, int64_t /*run_epochs*/) {
  table.allow({"name"});
  return [](double /*epochs_done*/) { return 1.0; };
}

Schedule read_step(const Setting& table, int64_t /*run_epochs*/) {
  table.allow({"name", "after_epochs", "factor"});
  return [drops = table["after_epochs"].integers(1), factor = read_factor(table["factor"], 0.1)](double epochs_done) {
    const auto is_past = [&](int64_t drop) { return epochs_done >= static_cast<double>(drop); };
    return std::pow(factor, std::ranges::count_if(drops, is_past));
  };
}

Schedule read_cosine(const Setting& table, int64_t run_epochs) {
  table.allow({"name", "epochs", "factor"});
  const auto epochs = static_cast<double>(table["epochs"].integer_or(run_epochs, 1));
  return [epochs, factor = read_factor(table["factor"], 0)](double epochs_done) {
    return std::lerp(factor, 1.0, (1 + std::cos(std::numbers::pi * std::min(epochs_done / epochs, 1.0))) / 2);
  };
}

struct ScheduleKind {
  std::string_view name;
  Schedule (*read)(const Setting& table, int64_t run_epochs);
};

constexpr std::array schedules = {ScheduleKind{"constant", read_constant}, ScheduleKind{"step", read_step},
                                  ScheduleKind{"cosine", read_cosine}};

template <class Entries>
auto choose_or_first(const Setting& name, const Entries& entries) {
  return name ? name.choose(entries) : entries.front();
}

void read_training(const Setting& root, Config& config) {
  const Setting train = root["train"];
  train.allow({"epochs", "batch_size", "batch_tokens", "loss"});
  config.epochs = train["epochs"].integer_or(config.epochs, 1);
  config.batch_size = train["batch_size"].integer_or(config.batch_size, 1);
  if (train["batch_tokens"]) config.batch_tokens = train["batch_tokens"].integer(1);
  config.loss = choose_or_first(train["loss"], losses);

  const Setting optimizer = root["optimizer"];
  config.optimizer = optimizer.blame([&] { return choose_or_first(optimizer["name"], optimizers).read(optimizer); });
  const Setting schedule = root["schedule"];
  config.schedule = choose_or_first(schedule["name"], schedules).read(schedule, config.epochs);
}

void read_checkpoint(const Setting& table, Config& config) {
  table.allow({"every_steps", "keep"});
  config.checkpoint_every_steps = table["every_steps"].integer_or(config.checkpoint_every_steps, 0);
  config.checkpoints_kept = table["keep"].integer_or(config.checkpoints_kept, 1);
}

ExecutorOptions read_execution(const Setting& table, uint64_t seed) {
  table.allow({"allow_tf32", "deterministic"});
  const ExecutorOptions defaults;
  return {.seed = seed,
          .allow_tf32 = table["allow_tf32"].flag_or(defaults.allow_tf32),
          .deterministic = table["deterministic"].flag_or(defaults.deterministic)};
}

}  // namespace

// Weights take their seeds from index 0 up, so these count down from the top.
uint64_t Config::seed_for(SeedUse use) const { return derive_seed(seed, ~static_cast<uint64_t>(use)); }

Config read_config(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
  const Setting root = read_settings(path, overrides);
  root.allow({"seed", "output", "model", "data", "train", "optimizer", "schedule", "checkpoint", "execution"});
  Config config = {.settings = root};
  config.seed = static_cast<uint64_t>(root["seed"].integer_or(0, 0));
  config.output = root["output"] ? root["output"].path() : path.parent_path() / "runs" / path.stem();
  read_training(root, config);
  read_checkpoint(root["checkpoint"], config);
  config.executor = read_execution(root["execution"], config.seed_for(SeedUse::random_operators));
  return config;
}

}  // namespace weft
