#pragma once

// Internal: a config, checked as far as it can be without its data. docs/config.md lists the keys.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/executor.h"
#include "weft/training/config/setting.h"
#include "weft/training/optimizers.h"

namespace weft {

// The factor on the optimizer's rate after so many epochs, parts of one included.
using Schedule = std::function<double(double epochs_done)>;

struct Loss {
  std::string_view name;
  bool takes_classes = false;  // Whether the labels are classes, or numbers in the shape of the outputs.
  Variable (*per_sample)(const Operand& outputs, const Operand& labels) = nullptr;
};

// What the config's seed is spent on, besides weights.
enum class SeedUse : uint8_t { shuffling, synthetic_data, random_operators };

struct Config {
  Setting settings;  // For `model` and `data`, which are read together with the data.
  uint64_t seed = 0;
  std::filesystem::path output;
  int64_t epochs = 1;
  int64_t batch_size = 32;
  std::optional<int64_t> batch_tokens;
  Loss loss;
  Optimizer optimizer;
  Schedule schedule;
  int64_t checkpoint_every_steps = 0;  // 0 for the ends of epochs only.
  int64_t checkpoints_kept = 3;
  ExecutorOptions executor;
  Device device;  // This and `executor.threads` are the caller's to choose.

  uint64_t seed_for(SeedUse use) const;
};

Config read_config(const std::filesystem::path& path, const std::vector<std::string>& overrides = {});

}  // namespace weft
