#pragma once

// Internal: report.html.

#include <functional>
#include <string>
#include <vector>

#include "weft/training/runs/history.h"
#include "weft/training/runs/review.h"

namespace weft {

// A page of a run that goes on is written, and reloads itself, this often.
constexpr int seconds_between_reports = 10;

// What a config knows of its run, and `fit` does not.
struct RunDescription {
  Metadata settings;
  Review review;
  // Called before the last report, when the model has the Parameters of that epoch.
  std::function<void(int64_t epoch)> on_final_model;
};

struct Report {
  std::string title;
  std::string status;
  bool is_live = false;
  const Function& model;
  const std::vector<EpochReport>& epochs;
  const std::vector<StepPoint>& points;
  const RunDescription& description;
};

std::string to_html(const Report& report);

}  // namespace weft
