#pragma once

// Internal: the files that a run adds to as it goes: JSON lines and TensorBoard's events.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "weft/training/runs/history.h"

namespace weft {

class RunLog {
 public:
  // For a run that has done `steps` steps and the epochs of `epoch_lines`. What a killed run logged later is dropped.
  RunLog(const std::filesystem::path& folder, int64_t steps, std::string_view epoch_lines);

  void add(const StepPoint& point);
  void add(const EpochReport& report);

  const std::vector<StepPoint>& points() const { return points_; }

 private:
  std::filesystem::path epochs_path_;
  std::filesystem::path steps_path_;
  std::filesystem::path events_path_;
  std::vector<StepPoint> points_;
};

}  // namespace weft
