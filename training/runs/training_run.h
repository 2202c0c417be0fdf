#pragma once

// Internal: what `weft train` and `weft eval` do.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/training/config/config.h"
#include "weft/training/config/model.h"
#include "weft/training/scorer.h"

namespace weft {

struct StepReport {
  int64_t epoch = 0;  // Counted from 1.
  int64_t epochs = 0;
  int64_t batches_done = 0;  // In this epoch.
  std::optional<int64_t> batches;
  Scores scores;  // Of this epoch so far.
  double samples_per_second = 0;
  std::optional<double> seconds_left;  // In the whole run.
};

struct EpochReport {
  int64_t epoch = 0;  // Counted from 1.
  int64_t epochs = 0;
  int64_t steps = 0;  // Since the start of the run.
  Scores train;
  std::optional<Scores> test;
  double rate = 0;  // Of the last step.
  double samples_per_second = 0;
  double seconds = 0;  // Of this epoch's steps.
};

// Scores under the names that logs and results use: "loss", "accuracy", "test_loss" and so on.
using Figures = std::vector<std::pair<std::string, double>>;
Figures figures_of(const Scores& scores, const std::string& prefix = "");
Figures figures_of(const EpochReport& report);

// Who is told how a run goes.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  virtual void note(const std::string& message) = 0;
  // Each report of steps waits for the device, so they come no more often than this.
  virtual double seconds_between_reports() const = 0;
  virtual void steps_done(const StepReport& report) = 0;
  virtual void epoch_done(const EpochReport& report) = 0;
};

struct RunResult {
  EpochReport last_epoch;
  int64_t parameters = 0;
  std::filesystem::path model;
};

// Trains, and writes the model, a log and checkpoints under `config.output`.
RunResult train_config(const Config& config, const ModelRegistry& registry, bool resume, RunObserver& observer);

// Scores the model under `config.output` on `data.test`.
Scores evaluate_config(const Config& config);

}  // namespace weft
