// The data of a config that comes as a table. docs/tables.md gives the rules.

#include <algorithm>
#include <cmath>
#include <memory>

#include "weft/graph/leaves.h"
#include "weft/tensor/text.h"
#include "weft/training/config/data_format.h"
#include "weft/training/config/table_encoder.h"
#include "weft/training/readers/format_signs.h"
#include "weft/training/readers/shuffling.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

using Strings = std::vector<std::string>;
using Rows = std::vector<int64_t>;

constexpr int64_t default_window_bytes = int64_t{1} << 30;
constexpr int64_t prediction_batch = 1024;

// In the order of Missing.
const Names missing_names = {"error", "fill", "skip"};

Strings strings_of(const Setting& setting) { return setting ? setting.strings() : Strings(); }

std::string saved_or_empty(const Metadata& metadata, std::string_view key) {
  const auto entry = metadata.find(key);
  return entry == metadata.end() ? "" : entry->second;
}

std::optional<char> letter_of(const Setting& setting) {
  if (!setting) return std::nullopt;
  const std::string letter = setting.string();
  if (letter.size() != 1 || letter.find_first_of("\"\r\n") == 0) setting.reject("expected one character, as in \";\"");
  return letter[0];
}

// `options` gain what the model has saved. Columns without names must be where they were in training.
Table open_table(const std::filesystem::path& path, TableOptions& options, const Metadata& saved,
                 const std::vector<Feature>& features) {
  for (const Feature& feature : features) options.expected.push_back(feature.name);
  const auto saved_letter = [&](std::string_view key) {
    const std::string letter = saved_or_empty(saved, key);
    return letter.empty() ? std::nullopt : std::optional(letter[0]);
  };
  if (!options.delimiter) options.delimiter = saved_letter("csv.delimiter");
  if (!options.decimal_mark) options.decimal_mark = saved_letter("csv.decimal");
  options.usual_decimal_mark = saved_letter("csv.usual_decimal");
  const std::optional<size_t> unnamed = parse_number<size_t>(saved_or_empty(saved, "csv.unnamed_columns"));
  if (unnamed) options.has_header = false;
  if (options.has_header == false) options.expected.clear();
  Table table(path, options);
  const size_t count = table.names().size();
  const bool lacks_last_label = unnamed == count + 1 && saved_or_empty(saved, "csv.label") == text("{}\n", count + 1);
  if (unnamed && unnamed != count && !lacks_last_label) {
    fail("{} has {} columns, but the model learned from {} without names; a label's may be empty", path, count,
         *unnamed);
  }
  return table;
}

std::vector<size_t> columns_of(const Table& table, const Setting& setting) {
  std::vector<size_t> columns;
  for (const std::string& name : strings_of(setting))
    columns.push_back(setting.blame([&] { return table.column(name); }));
  return columns;
}

std::vector<Feature> choose_features(const TableEncoder& encoder, const Setting& data) {
  const Table& table = encoder.table;
  const std::vector<size_t> ignored = columns_of(table, data["ignore"]);
  const std::vector<size_t> categorical = columns_of(table, data["categorical"]);
  std::vector<size_t> columns = columns_of(table, data["features"]);
  for (size_t column = 0; !data["features"] && column < table.names().size(); ++column) {
    if (!table.names()[column].empty()) columns.push_back(column);
  }
  std::erase_if(columns, [&](size_t column) {
    return std::ranges::count(ignored, column) + std::ranges::count(encoder.label_columns, column) != 0;
  });
  if (columns.empty()) fail("{} has no column left to learn from", table.path());

  const std::vector<ColumnSurvey> surveys = survey_columns(table, columns);
  std::vector<Feature> features;
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnSurvey& survey = surveys[i];
    const bool is_listed = std::ranges::count(categorical, columns[i]) != 0;
    if (!is_listed && (survey.is_numeric() ? survey.words > 0 : survey.is_mostly_distinct)) {
      Row row;
      table.read(survey.first_word, row);
      table.reject(row, columns[i],
                   text("{} is no number, {}; list the column in data.categorical or data.ignore if that is meant",
                        excerpt(row.cells[columns[i]]),
                        survey.is_numeric() ? "though most cells are" : "and too many cells differ to be categories"));
    }
    features.push_back({.name = table.names()[columns[i]], .is_categorical = is_listed || !survey.is_numeric()});
  }
  return features;
}

bool lists(const Setting& list, const std::string& name) {
  return std::ranges::count(strings_of(list), lowered(name), [](const std::string& own) { return lowered(own); }) != 0;
}

// A saved model takes the columns that it learned from, as it did then.
void check_saved_features(const std::vector<Feature>& features, const Setting& data) {
  for (const Feature& feature : features) {
    const auto refuse = [&](std::string_view key, std::string_view how) {
      data[key].reject(text("the saved model takes the column {}{}", excerpt(feature.name), how));
    };
    if (lists(data["ignore"], feature.name)) refuse("ignore", "");
    if (data["features"] && !lists(data["features"], feature.name)) refuse("features", " too");
    if (lists(data["categorical"], feature.name) && !feature.is_categorical) refuse("categorical", " as a number");
    if (!data["standardize"].flag_or(true) && (feature.mean != 0 || feature.deviation != 1)) {
      refuse("standardize", " standardized");
    }
  }
}

// The first column whose cell keeps the row from being used.
std::optional<size_t> lacking_column(const TableEncoder& encoder, const Row& row, bool labels_are_categories) {
  const auto lacks = [&](size_t column, bool is_category) {
    return is_category ? row.cells[column].empty() : is_missing(row.cells[column]);
  };
  for (const size_t column : encoder.label_columns) {
    if (lacks(column, labels_are_categories)) return column;
  }
  for (size_t i = 0; encoder.missing == Missing::skip && i < encoder.columns.size(); ++i) {
    if (lacks(encoder.columns[i], encoder.features[i].is_categorical)) return encoder.columns[i];
  }
  return std::nullopt;
}

Rows usable_rows(const TableEncoder& encoder, const Setting& data, Strings& notes) {
  const Table& table = encoder.table;
  const bool labels_are_categories = lists(data["categorical"], table.names()[encoder.label_columns[0]]);
  Rows rows;
  Row row;
  std::string first;
  for (int64_t index = 0; index < table.size(); ++index) {
    table.read(index, row);
    const std::optional<size_t> column = lacking_column(encoder, row, labels_are_categories);
    if (!column) rows.push_back(index);
    if (!column || !first.empty()) continue;
    encoder.tolerate(row, *column, "is a missing value");
    first = text("line {} has {} for {}", row.line, excerpt(row.cells[*column]), excerpt(table.names()[*column]));
    if (!row.cells[*column].empty()) first += "; if that is a value, list the column in data.categorical";
  }
  if (rows.empty()) fail("every row of {} has a missing value: {}", table.path(), first);
  if (first.empty()) return rows;
  notes.push_back(text("skipping {} of the {} rows of {} for a missing value: {}", table.size() - std::ssize(rows),
                       table.size(), table.path(), first));
  return rows;
}

// By Welford's method, which keeps its precision where the mean is large.
void learn_statistics(TableEncoder& encoder, const Rows& rows, bool standardizes) {
  std::vector<double> counts(encoder.features.size());
  std::vector<double> squares(counts.size());
  Row row;
  for (const int64_t index : rows) {
    encoder.table.read(index, row);
    for (size_t i = 0; i < counts.size(); ++i) {
      Feature& feature = encoder.features[i];
      const auto value = feature.is_categorical ? std::nullopt : encoder.table.number(row, encoder.columns[i]);
      if (!value) continue;
      const double step = *value - feature.fill;
      feature.fill += step / ++counts[i];
      squares[i] += step * (*value - feature.fill);
    }
  }
  for (size_t i = 0; standardizes && i < counts.size(); ++i) {
    encoder.features[i].mean = encoder.features[i].fill;
    if (squares[i] > 0) encoder.features[i].deviation = std::sqrt(squares[i] / counts[i]);
  }
}

std::optional<bool> optional_flag(const Setting& setting) {
  return setting ? std::optional(setting.flag()) : std::nullopt;
}

void learn_features(TableEncoder& encoder, const Rows& all, const Rows& chosen, const Setting& data) {
  learn_statistics(encoder, chosen, data["standardize"].flag_or(true));
  for (size_t i = 0; i < encoder.features.size(); ++i) {
    if (!encoder.features[i].is_categorical) continue;
    encoder.features[i].categories =
        Categories::of(encoder.table, encoder.columns[i], all, optional_flag(data["merge_spellings"]));
  }
}

Categories classes_for(const TableEncoder& encoder, const Rows& rows, const DataRequest& request) {
  const Setting label = request.data["label"];
  if (encoder.label_columns.size() != 1)
    label.reject("classes come from one column; for several numbers, set train.loss");
  if (const Strings names = label_names(request.saved); !names.empty()) return Categories(names);
  const size_t column = encoder.label_columns[0];
  Categories classes = Categories::of(encoder.table, column, rows, optional_flag(request.data["merge_spellings"]));
  const auto is_measured = [](const std::string& name) {
    return parse_number<double>(name) && !parse_number<int64_t>(name);
  };
  const int64_t count = std::ssize(classes.names());
  if (are_too_many_categories(count, std::ssize(rows)) &&
      (2 * count > std::ssize(rows) || std::ranges::any_of(classes.names(), is_measured))) {
    fail(R"({}: the label {} has {} values in {} rows; to predict a number, set train.loss = "squared_error")",
         encoder.table.path(), excerpt(encoder.table.names()[column]), count, rows.size());
  }
  return classes;
}

Metadata metadata_of(const TableEncoder& encoder, const TableOptions& options) {
  Metadata metadata = {{"csv.features", to_text(encoder.features)},
                       {"csv.missing", std::string(missing_names[static_cast<size_t>(encoder.missing)])}};
  Strings labels;
  for (const size_t column : encoder.label_columns) {
    metadata["csv.label"] += labels.emplace_back(encoder.table.names()[column]) + '\n';
  }
  set_label_names(metadata, encoder.classes ? encoder.classes->names() : labels);
  if (options.delimiter) metadata["csv.delimiter"] = *options.delimiter;
  if (options.decimal_mark) metadata["csv.decimal"] = *options.decimal_mark;
  if (const auto mark = encoder.table.decimal_mark()) metadata["csv.usual_decimal"] = *mark;
  if (options.has_header == false) metadata["csv.unnamed_columns"] = std::to_string(encoder.table.names().size());
  return metadata;
}

Dataset open_csv(const DataRequest& request) {
  const Setting& data = request.data;
  if (request.setting.is_table()) request.setting.allow({"path"});
  if (request.config.batch_tokens) {
    request.config.settings["train"]["batch_tokens"].reject("this key is for sequences, not for tables");
  }
  Strings labels =
      data["label"] ? strings_of(data["label"]) : parts_of(saved_or_empty(request.saved, "csv.label"), '\n');
  const std::vector<Feature> saved = features_in(saved_or_empty(request.saved, "csv.features"));
  TableOptions options = {letter_of(data["delimiter"]), {}, optional_flag(data["header"]), labels};
  if (data["decimal"]) options.decimal_mark = data["decimal"].one_of({".", ","}) == 0 ? '.' : ',';
  const auto encoder = std::make_shared<TableEncoder>(open_table(request.path, options, request.saved, saved));
  if (data["missing"]) encoder->missing = static_cast<Missing>(data["missing"].one_of(missing_names));

  if (const auto evident = evident_label(encoder->table); evident && labels.empty()) labels = {*evident};
  if (labels.empty()) data["label"].reject(text("name the column to predict, one of {}", encoder->table.names()));
  for (const std::string& name : labels) encoder->label_columns.push_back(encoder->table.column(name));
  check_saved_features(saved, data);
  encoder->set_features(saved.empty() ? choose_features(*encoder, data) : saved);

  Strings notes;
  const Rows all = usable_rows(*encoder, data, notes);
  Rows rows = request.chosen(std::ssize(all));
  for (int64_t& row : rows) row = all[row];
  if (saved.empty()) learn_features(*encoder, all, rows, data);
  if (request.config.loss_of("label").takes_classes) encoder->classes = classes_for(*encoder, all, request);

  const int64_t outputs = encoder->classes ? std::ssize(encoder->classes->names()) : std::ssize(labels);
  const int64_t window_bytes = data["window_bytes"].integer_or(default_window_bytes, 1);
  return {
      .setting = request.setting,
      .reader = reader_of(encoder, rows, request.batch_options(), window_bytes),
      .inputs = {input("input", {f32, {"batch", encoder->width()}})},
      .targets = {{input("label", encoder->classes ? Type{i64, {"batch"}} : Type{f32, {"batch", outputs}}), outputs}},
      .samples = std::ssize(rows),
      .metadata = metadata_of(*encoder, options),
      .notes = request.source() == request.split ? notes : Strings(),
      .origin_of = [encoder, rows](int64_t index) { return text("line {}", encoder->table.line_of(rows.at(index))); }};
}

// No row is skipped, so that each has its prediction.
Reader open_csv_inputs(const std::filesystem::path& path, const Model& model) {
  const std::vector<Feature> features = features_in(saved_or_empty(model.metadata, "csv.features"));
  if (features.empty()) fail("{} is a table, but the model did not learn from one", path);
  TableOptions options;
  const auto encoder = std::make_shared<TableEncoder>(open_table(path, options, model.metadata, features));
  if (saved_or_empty(model.metadata, "csv.missing") != missing_names[0]) encoder->missing = Missing::fill;
  encoder->set_features(features);
  return reader_of(encoder, reading_order(encoder->table.size(), std::nullopt),
                   {.batch_size = prediction_batch, .shuffle = false}, default_window_bytes);
}

bool is_table(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".csv" || extension == ".tsv" || looks_like_table(path);
}

}  // namespace

DataFormat csv_format() {
  return {.name = "csv",
          .keys = {"label", "features", "ignore", "categorical", "missing", "standardize", "header", "delimiter",
                   "decimal", "merge_spellings", "window_bytes"},
          .recognizes = is_table,
          .open = open_csv,
          .open_inputs = open_csv_inputs};
}

}  // namespace weft
