#include "weft/training/runs/history.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

using Json = nlohmann::ordered_json;

std::string line_of(const Json& object) { return object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

// The entries of each whole line.
std::vector<Figures> objects_in(std::string_view lines) {
  // Copying what is nested would recurse as deep as a damaged line says.
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < 2; };
  std::vector<Figures> objects;
  for (size_t end = lines.find('\n'); end != std::string_view::npos; end = lines.find('\n')) {
    const Json object = Json::parse(lines.substr(0, end), is_shallow, false);
    if (!object.is_object() || !object.contains("steps") || !object["steps"].is_number_integer()) break;
    Figures& entries = objects.emplace_back();
    for (const auto& [key, value] : object.items())
      entries.emplace_back(key, value.is_number() ? value.get<double>() : NAN);
    lines.remove_prefix(end + 1);
  }
  return objects;
}

double take(Figures& entries, std::string_view key) {
  const auto entry = std::ranges::find(entries, key, &Figures::value_type::first);
  if (entry == entries.end()) return NAN;
  const double value = entry->second;
  entries.erase(entry);
  return value;
}

}  // namespace

std::string to_json_line(const EpochReport& report) {
  Json object = {{"epoch", report.epoch}, {"steps", report.steps}};
  for (const auto& [name, value] : report.figures) {
    const bool is_taken =
        std::ranges::count(std::array{"epoch", "steps", "rate", "samples_per_second", "seconds"}, name) != 0;
    if (is_taken) fail("a figure cannot be named \"{}\", which the log has already", name);
    object[name] = value;
  }
  object["rate"] = report.rate;
  object["samples_per_second"] = report.samples_per_second;
  object["seconds"] = report.seconds;
  return line_of(object);
}

std::string to_json_line(const StepPoint& point) {
  return line_of({{"steps", point.steps},
                  {"loss", point.loss},
                  {"rate", point.rate},
                  {"samples_per_second", point.samples_per_second}});
}

std::vector<EpochReport> epochs_in(std::string_view lines) {
  std::vector<EpochReport> epochs;
  for (Figures& entries : objects_in(lines)) {
    EpochReport report = {.epoch = std::llround(take(entries, "epoch")),
                          .steps = std::llround(take(entries, "steps")),
                          .rate = take(entries, "rate"),
                          .samples_per_second = take(entries, "samples_per_second"),
                          .seconds = take(entries, "seconds")};
    report.figures = std::move(entries);
    epochs.push_back(std::move(report));
  }
  return epochs;
}

std::vector<StepPoint> points_in(std::string_view lines) {
  std::vector<StepPoint> points;
  for (Figures& entries : objects_in(lines)) {
    points.push_back({std::llround(take(entries, "steps")), take(entries, "loss"), take(entries, "rate"),
                      take(entries, "samples_per_second")});
  }
  return points;
}

std::string chrome_trace(const Timeline& timeline) {
  Json events = Json::array();
  for (const auto& [start, work] : timeline.spans()) {
    Json event = {{"name", work.kernel}, {"ph", "X"}, {"pid", 0}, {"tid", 0}};
    event["ts"] = 1e6 * start;
    event["dur"] = 1e6 * work.seconds;
    if (work.calls > 0) event["args"] = {{"node", work.node}, {"flops", work.flops}, {"bytes", work.bytes}};
    events.push_back(std::move(event));
  }
  return line_of({{"traceEvents", events}});
}

std::vector<double> watched(const std::vector<EpochReport>& epochs, const Watch& watch) {
  std::vector<double> figures;
  for (const EpochReport& report : epochs) {
    const auto entry = std::ranges::find(report.figures, watch.figure, &Figures::value_type::first);
    if (entry == report.figures.end()) {
      fail("epoch {} has no figure \"{}\" to watch; it has {}", report.epoch, watch.figure,
           std::views::keys(report.figures));
    }
    if (!std::isfinite(entry->second)) {
      fail("{} is {} after epoch {}, so it cannot be watched; it may need more samples or classes", watch.figure,
           entry->second, report.epoch);
    }
    figures.push_back(watch.higher_is_better ? -entry->second : entry->second);
  }
  return figures;
}

}  // namespace weft
