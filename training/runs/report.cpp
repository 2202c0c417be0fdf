#include "weft/training/runs/report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "weft/tensor/text.h"
#include "weft/training/runs/html.h"
#include "weft/training/runs/model_size.h"

namespace weft {
namespace {

using html::Curve;
using html::escaped;

constexpr size_t classes_shown = 30;
constexpr size_t epochs_shown = 50;
constexpr size_t variables_shown = 1000;

constexpr std::string_view style_sheet = R"(
:root { color-scheme: light dark; --faint: #8884; --muted: #808080 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1040px; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0; overflow-wrap: anywhere } h2 { margin-top: 1.8em; font-size: 1.2em }
p, small { color: var(--muted) } figure { margin: 0 }
.charts { display: grid; gap: 1.5em; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
svg text { font-size: 11px; fill: var(--muted) } .grid { stroke: var(--faint) }
polyline { fill: none; stroke: currentColor; stroke-width: 2 } circle { fill: currentColor }
.train { color: #2a78d6 } .validation { color: #d9730d } .test { color: #1a9e6e } .steps { color: #8fa6c4 }
.steps polyline { stroke-width: 1 } .steps circle { r: 1.5px }
.key { margin-left: 1em; font-size: 13px; white-space: nowrap } .key::before { content: "\25CF  " }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: left; border-bottom: 1px solid var(--faint) }
.numbers td, .numbers th { text-align: right } .confusion td { text-align: center; border: 0 }
.confusion th { border: 0; text-align: right; max-width: 12em; overflow: hidden; text-overflow: ellipsis }
.confusion tr:first-child th { text-align: center } .turned { writing-mode: vertical-rl; max-height: 12em }
.mistakes { display: grid; gap: 1em; grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)); font-size: 13px }
.mistakes div { overflow-wrap: anywhere }
img { display: block; width: 96px; height: 96px; object-fit: contain; image-rendering: pixelated }
)";

std::string row_of(const std::vector<std::string>& cells, std::string_view tag = "td") {
  std::string row = "<tr>";
  for (const std::string& cell : cells) row += text("<{0}>{1}</{0}>", tag, escaped(cell));
  return row + "</tr>\n";
}

std::string table_of(const std::string& rows, std::string_view style = "") {
  return text("<div class=\"wide\"><table class=\"{}\">\n{}</table></div>\n", style, rows);
}

template <class Entries, class Field>
Curve curve_of(std::string name, std::string style, const Entries& entries, Field field) {
  Curve curve = {std::move(name), std::move(style), {}};
  for (const auto& entry : entries) curve.points.emplace_back(entry.steps, entry.*field);
  return curve;
}

// A chart for each figure, with a curve for each split.
std::string charts(const Report& report) {
  std::map<std::string, std::map<std::string, Curve>> figures;
  for (const EpochReport& epoch : report.epochs) {
    for (const auto& [name, value] : epoch.figures) {
      const bool is_held_out = name.starts_with("validation_") || name.starts_with("test_");
      const std::string split = is_held_out ? name.substr(0, name.find('_')) : "train";
      auto& curves = figures[is_held_out ? name.substr(split.size() + 1) : name];
      curves.emplace(split, Curve{split, split, {}}).first->second.points.emplace_back(epoch.steps, value);
    }
  }
  std::vector<Curve> losses = {curve_of("recent steps", "steps", report.points, &StepPoint::loss)};
  std::string others;
  for (const auto& [name, by_split] : figures) {
    std::vector<Curve> curves;
    for (const auto& entry : by_split) (name == "loss" ? losses : curves).push_back(entry.second);
    others += html::chart(name, curves);
  }
  const auto finer = [&](std::string_view title, auto of_point, auto of_epoch) {
    Curve curve = report.points.size() > report.epochs.size() ? curve_of("", "train", report.points, of_point)
                                                              : curve_of("", "train", report.epochs, of_epoch);
    return html::chart(title, {std::move(curve)}, true);
  };
  return text("<div class=\"charts\">{}{}{}{}</div>\n", html::chart("loss", losses), others,
              finer("learning rate", &StepPoint::rate, &EpochReport::rate),
              finer("samples a second", &StepPoint::samples_per_second, &EpochReport::samples_per_second));
}

std::string confusion_matrix(const Review& review) {
  if (review.confusion.empty()) return "";
  std::map<int64_t, int64_t> totals;
  for (const auto& [cell, count] : review.confusion) {
    totals[cell.first] += count;
    totals.emplace(cell.second, 0);
  }
  std::vector<int64_t> classes;
  classes.reserve(totals.size());
  for (const auto& entry : totals) classes.push_back(entry.first);
  std::ranges::stable_sort(classes, std::greater(), [&](int64_t index) { return totals[index]; });
  classes.resize(std::min(classes.size(), classes_shown));
  std::ranges::sort(classes);

  const bool turns =
      std::ranges::any_of(classes, [&](int64_t index) { return review.name_of_class(index).size() > 4; });
  std::string rows = "<tr><th></th>";
  for (const int64_t index : classes) {
    rows += text(R"(<th><span class="{}">{}</span></th>)", turns ? "turned" : "", escaped(review.name_of_class(index)));
  }
  for (const int64_t label : classes) {
    rows += text("</tr>\n<tr><th>{}</th>", escaped(review.name_of_class(label)));
    for (const int64_t predicted : classes) {
      const auto cell = review.confusion.find({label, predicted});
      if (cell == review.confusion.end()) {
        rows += "<td></td>";
        continue;
      }
      const double share = static_cast<double>(cell->second) / static_cast<double>(totals[label]);
      rows += text(R"html(<td style="background: rgb({} / {:.2f})">{}</td>)html",
                   label == predicted ? "42 120 214" : "220 70 40", 0.6 * std::sqrt(share), cell->second);
    }
  }
  return text(
      "<h2>Confusion matrix</h2><p>On the {} data after epoch {}. Rows are labels, and columns predictions.{}</p>{}",
      review.split, review.epoch,
      classes.size() < totals.size() ? text(" These are the {} most frequent classes.", classes.size()) : "",
      table_of(rows + "</tr>\n", "confusion"));
}

std::string worst_mistakes(const Review& review) {
  if (review.mistakes.empty()) return "";
  std::string cards;
  for (const Mistake& mistake : review.mistakes) {
    cards += text("<div>{}is <b>{}</b><br>predicted <b>{}</b><br><small>{}, loss {:.3g}</small></div>\n",
                  mistake.image ? html::thumbnail(*mistake.image) : "", escaped(mistake.expected),
                  escaped(mistake.predicted), escaped(review.place_of(mistake)), mistake.loss);
  }
  return text(R"(<h2>Worst mistakes</h2><p>On the {} data after epoch {}.</p><div class="mistakes">{}</div>)",
              review.split, review.epoch, cards);
}

std::string epoch_table(std::span<const EpochReport> epochs) {
  if (epochs.empty()) return "";
  std::vector<std::string> names = {"epoch"};
  for (const auto& figure : epochs.back().figures) names.push_back(figure.first);
  std::string rows;
  for (const EpochReport& epoch : epochs.last(std::min(epochs.size(), epochs_shown))) {
    std::vector<std::string> cells = {std::to_string(epoch.epoch)};
    for (const std::string& name : std::span(names).subspan(1)) {
      const auto figure = std::ranges::find(epoch.figures, name, &Figures::value_type::first);
      cells.push_back(figure == epoch.figures.end() ? "" : text("{:#.4g}", figure->second));
    }
    cells.push_back(text("{:.1f}", epoch.seconds));
    rows += row_of(cells);
  }
  names.emplace_back("seconds");
  return "<h2>Epochs</h2>" + table_of(row_of(names, "th") + rows, "numbers");
}

std::string model_table(const Function& model) {
  const auto rows_of = [](const Variables& variables, const std::string& role) {
    std::string rows;
    for (const Variable& variable : std::span(variables).first(std::min(variables.size(), variables_shown))) {
      rows += row_of({role, variable.name(), to_string(variable.type())});
    }
    return rows;
  };
  return text("<h2>Model</h2>{}<details><summary>{} trainable numbers</summary>{}</details>\n",
              table_of(rows_of(model.inputs(), "input") + rows_of(model.outputs(), "output")), trainable_count(model),
              table_of(rows_of(model.parameters(), "parameter")));
}

std::string config_table(const Metadata& settings) {
  std::string rows;
  for (const auto& [key, value] : settings) rows += row_of({key, value});
  return settings.empty() ? "" : "<h2>Config</h2>" + table_of(rows);
}

}  // namespace

std::string to_html(const Report& report) {
  const Review& review = report.description.review;
  const std::string reload = text(R"(<meta http-equiv="refresh" content="{}">)", seconds_between_reports);
  return text(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">{0}
<title>{1}</title><style>{2}</style></head>
<body><h1>{1}</h1><p>{3}</p>
{4}{5}{6}{7}{8}{9}</body></html>
)",
              report.is_live ? reload : "", escaped(report.title), style_sheet, escaped(report.status), charts(report),
              confusion_matrix(review), worst_mistakes(review), epoch_table(report.epochs), model_table(report.model),
              config_table(report.description.settings));
}

}  // namespace weft
