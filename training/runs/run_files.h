#pragma once

// Internal: all that a run writes to its folder, and when.

#include <filesystem>
#include <optional>
#include <string_view>

#include "weft/training/runs/checkpoints.h"
#include "weft/training/runs/report.h"
#include "weft/training/runs/run_folder.h"
#include "weft/training/runs/run_log.h"
#include "weft/training/runs/stopwatch.h"

namespace weft {

// What a run is made of, and how far it has come.
struct RunState {
  const Model& model;
  Trainer& trainer;
  Reader& reader;
  const FitOptions& options;
  const RunDescription& description;
  std::vector<EpochReport> epochs;
  Past past;

  void note(const std::string& message) const {
    if (options.callbacks.on_note) options.callbacks.on_note(message);
  }
};

class RunFiles {
 public:
  // What is to be written after a step.
  struct Due {
    bool log_point = false;
    bool checkpoint = false;
  };

  explicit RunFiles(const RunState& run) : run_(run), folder_(run.options.folder) {}

  // The checkpoint to resume from. If there is none, an earlier run's files are moved aside.
  std::filesystem::path prepare() const;

  // After any resume.
  void start();
  void start_epoch();
  Due due() const;
  void step_done(Due due);
  void epoch_done(bool is_new_best);
  void checkpoint();
  void interrupt();
  void finish(int64_t model_epoch);

 private:
  void log_point();
  void report(std::string_view status = {});

  const RunState& run_;
  RunFolder folder_;
  std::optional<RunLog> log_;
  Scores at_last_point_;
  Stopwatch since_point_;
  Stopwatch since_checkpoint_;
  Stopwatch since_report_;
};

}  // namespace weft
