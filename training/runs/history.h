#pragma once

// Internal: what a run has measured, and the same as JSON. Plateaus, early stopping and the best epoch follow from the
// epochs alone.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/timeline.h"
#include "weft/training/fit.h"

namespace weft {

// Over the steps since the point before.
struct StepPoint {
  int64_t steps = 0;
  double loss = 0;
  double rate = 0;
  double samples_per_second = 0;
};

// A line of JSON with its line end. Numbers come back from it exactly, and those that are not finite as NaN.
// A figure named "epoch" or "steps" is an error.
std::string to_json_line(const EpochReport& report);
std::string to_json_line(const StepPoint& point);
// Up to the first line that is not one of these.
std::vector<EpochReport> epochs_in(std::string_view lines);
std::vector<StepPoint> points_in(std::string_view lines);

// In the JSON that chrome://tracing and Perfetto read.
std::string chrome_trace(const Timeline& timeline);

// The watched figure of each epoch, negated if higher is better. One that is absent or not finite is an error.
std::vector<double> watched(const std::vector<EpochReport>& epochs, const Watch& watch);

}  // namespace weft
