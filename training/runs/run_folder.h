#pragma once

// Internal: the files of a run.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "weft/training/runs/training_run.h"

namespace weft {

std::filesystem::path model_path_in(const std::filesystem::path& folder);

class RunFolder {
 public:
  // Makes the folder, and holds it for this run: one that another live run holds is an error.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // Moves an earlier run's files, and no others, into a new subfolder, and gives that.
  std::optional<std::filesystem::path> move_earlier_run_aside() const;

  // The newest first.
  std::vector<std::filesystem::path> checkpoints() const;
  // Where to write the checkpoint of that step.
  std::filesystem::path new_checkpoint(int64_t step) const;
  // Of the checkpoints up to that step, leaves the newest `kept`. Removes those that a killed run left unfinished.
  void prune_checkpoints(int64_t step, int64_t kept) const;

  void log(const EpochReport& report) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace weft
