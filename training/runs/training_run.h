#pragma once

// Internal: what `weft train` and `weft eval` do.

#include <cstdint>
#include <filesystem>
#include <string>

#include "weft/training/config/config.h"
#include "weft/training/config/model.h"

namespace weft {

struct RunResult {
  FitResult fit;
  int64_t parameters = 0;
  std::filesystem::path model;

  // Of the epoch that the model is from, in a run that was not interrupted.
  const Figures& figures() const { return fit.epochs.at(fit.model_epoch - 1).figures; }
};

// Trains, and writes the model, logs and checkpoints under `config.output`.
RunResult train_config(const Config& config, const ModelRegistry& registry);

struct Evaluation {
  std::string prefix;  // Of its figures' names.
  Scores scores;
};

// Scores the model under `config.output` on `data.test`, or else on `data.validation`.
Evaluation evaluate_config(const Config& config);

}  // namespace weft
