#include "weft/training/runs/run_log.h"

#include <cerrno>
#include <fstream>

#include "weft/serialization/atomic_file.h"
#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"
#include "weft/training/runs/event_file.h"
#include "weft/training/runs/run_folder.h"

namespace weft {
namespace {

void append(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::app | std::ios::binary);
  file << bytes << std::flush;
  if (!file) fail("cannot write to {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

RunLog::RunLog(const std::filesystem::path& folder, int64_t steps, std::string_view epoch_lines)
    : epochs_path_(folder / run_file::epochs),
      steps_path_(folder / run_file::steps),
      events_path_(folder / run_file::events / event_file_name()) {
  if (exists(steps_path_)) points_ = points_in(MappedFile(steps_path_).bytes());
  std::erase_if(points_, [&](const StepPoint& point) { return point.steps > steps; });
  std::string step_lines;
  for (const StepPoint& point : points_) step_lines += to_json_line(point);
  write_file(steps_path_, step_lines);
  write_file(epochs_path_, epoch_lines);
  make_folder(events_path_.parent_path());
  append(events_path_, opening_events(steps + 1));
}

void RunLog::add(const StepPoint& point) {
  points_.push_back(point);
  append(steps_path_, to_json_line(point));
  append(events_path_, scalars_event(point.steps, {{"step/loss", point.loss},
                                                   {"step/rate", point.rate},
                                                   {"step/samples_per_second", point.samples_per_second}}));
}

void RunLog::add(const EpochReport& report) {
  append(epochs_path_, to_json_line(report));
  Figures scalars = report.figures;
  scalars.insert(scalars.end(), {{"rate", report.rate}, {"samples_per_second", report.samples_per_second}});
  for (auto& [name, value] : scalars) name.insert(0, "epoch/");
  append(events_path_, scalars_event(report.steps, scalars));
}

}  // namespace weft
