#include "weft/training/config/first_config.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "weft/graph/ops/sequences.h"
#include "weft/serialization/atomic_file.h"
#include "weft/tensor/text.h"
#include "weft/training/config/data_format.h"
#include "weft/training/config/table_columns.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr int64_t batch_size = 32;
// Enough to learn something, and few enough for a first try on a CPU.
constexpr int64_t wanted_steps = 1500;
constexpr int64_t longest_image_side = 64;
constexpr int64_t most_numbered_classes = 20;

// What the data decides, as TOML.
struct Draft {
  std::string data;
  std::string model;
  bool predicts_numbers = false;
  int64_t samples = 1;
};

std::string toml_string(std::string_view words) {
  std::string result = "\"";
  for (const char letter : words) {
    const bool is_plain =
        static_cast<unsigned char>(letter) >= ' ' && letter != '"' && letter != '\\' && letter != '\x7f';
    result += is_plain ? std::string(1, letter) : text("\\u{:04x}", int{letter});
  }
  return result + '"';
}

std::string config_text(const Draft& draft) {
  return text(R"(# Train with `weft train FILE`. The model and the logs go to runs/, beside this file.
seed = 1

[data]
{}validation = 0.1  # This share is held out, to show how well the model does on new data.
# test = "..."  # More data of the same kind, for `weft eval`.

[model]
{}
[train]
epochs = {}
batch_size = {}
loss = "{}"

[optimizer]
name = "adam"
rate = 2e-3

[schedule]
name = "cosine"  # The rate falls to 0 by the last epoch.
)",
              draft.data, draft.model, std::clamp<int64_t>(wanted_steps * batch_size / draft.samples, 5, 100),
              batch_size, draft.predicts_numbers ? "squared_error" : "cross_entropy");
}

// As whole numbers that rise row by row do.
bool counts_rows(const Table& table, size_t column) {
  Row row;
  std::optional<int64_t> last;
  for (int64_t index = 0; index < table.size(); ++index) {
    table.read(index, row);
    const std::optional<int64_t> number = parse_number<int64_t>(row.cells[column]);
    if (!number || (last && *number != *last + 1)) return false;
    last = number;
  }
  return table.size() > most_numbered_classes;
}

bool is_identifier(const std::string& name) {
  return lowered(name) == "id" || lowered(name).ends_with("_id") || lowered(name).ends_with(" id") ||
         name.ends_with("Id");
}

// Leaves the draft as it is if the numbers are few and whole, and so stand for classes.
void draft_regression(const Table& table, size_t column, Draft& draft) {
  std::vector<double> values;
  Row row;
  for (int64_t index = 0; index < table.size(); ++index) {
    table.read(index, row);
    if (const auto value = table.number(row, column)) values.push_back(*value);
  }
  const auto is_whole = [](double value) { return value == std::floor(value); };
  if (std::ssize(std::set(values.begin(), values.end())) <= most_numbered_classes &&
      std::ranges::all_of(values, is_whole)) {
    return;
  }
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += value / static_cast<double>(values.size());
  for (const double value : values) variance += (value - mean) * (value - mean) / static_cast<double>(values.size());
  const double deviation = variance > 0 ? std::sqrt(variance) : 1;
  draft.predicts_numbers = true;
  draft.model = text(R"(layers = [
  {{ type = "dense", width = 64 }}, "relu",
  {{ type = "dense", width = 64 }}, "relu",
  {{ type = "dense", width = 1 }},
  # From outputs of about -1 to 1 to the label's own scale: a mean of {:.6g} and a deviation of {:.6g}.
  {{ type = "standardize", mean = [{:.6e}], deviation = [{:.6e}] }},
]
)",
                     mean, deviation, -mean / deviation, 1 / deviation);
}

// Up to one more than can be numbered classes.
std::set<std::string> first_values(const Table& table, size_t column) {
  std::set<std::string> values;
  Row row;
  for (int64_t index = 0; index < table.size() && std::ssize(values) <= most_numbered_classes; ++index) {
    table.read(index, row);
    values.insert(row.cells[column]);
  }
  return values;
}

// Whether each name is like the cells below it: a number among numbers, a word among many, or one that recurs.
bool starts_with_a_sample(const Table& table) {
  bool has_evidence = false;
  for (size_t column = 0; column < table.names().size(); ++column) {
    const std::string& name = table.names()[column];
    const bool is_value = table.number({table.line_of(0) - 1, table.names()}, column) ||
                          (!name.empty() && first_values(table, column).contains(name));
    has_evidence = has_evidence || is_value;
    if (!is_value && !is_missing(name) && !survey_columns(table, {column})[0].is_mostly_distinct) return false;
  }
  return has_evidence;
}

Table table_at(const std::filesystem::path& path, const FirstConfigOptions& given, Draft& draft) {
  TableOptions options = {.has_header = true};
  if (!given.decimal_mark.empty()) {
    options.decimal_mark = given.decimal_mark[0];
    draft.data += text("decimal = {}\n", toml_string(given.decimal_mark));
  }
  const bool is_named = !given.label.empty() && !parse_number<int64_t>(given.label);
  if (is_named) options.expected = {given.label};
  Table table(path, options);
  options.has_header = is_named || evident_label(table) || !starts_with_a_sample(table);
  draft.data +=
      text("header = {}  # Whether the first row names the columns. If not, they count from 1.\n", *options.has_header);
  return *options.has_header ? table : Table(path, options);
}

void draft_table(const std::filesystem::path& path, const FirstConfigOptions& options, Draft& draft) {
  const std::string& wanted_label = options.label;
  const Table table = table_at(path, options, draft);
  std::vector<size_t> columns;
  for (size_t column = 0; column < table.names().size(); ++column) {
    if (!table.names()[column].empty()) columns.push_back(column);
  }
  const std::string& last = table.names().at(columns.back());
  const size_t label = table.column(wanted_label.empty() ? evident_label(table).value_or(last) : wanted_label);
  draft.data += text("label = {}  # The column to predict.\n", toml_string(table.names()[label]));
  draft.model = "name = \"mlp\"\nhidden = [64, 64]\ndropout = 0.1\n";

  std::vector<std::string> ignored;
  std::vector<std::string> mixed;
  int64_t missing = 0;
  const std::vector<ColumnSurvey> surveys = survey_columns(table, columns);
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnSurvey& survey = surveys[i];
    const std::string& name = table.names()[columns[i]];
    missing += survey.missing;
    if (columns[i] == label) {
      if (survey.is_numeric()) draft_regression(table, label, draft);
      // So many are no gaps, but a class with a name such as NA.
      if (!survey.is_numeric() && 10 * survey.missing > table.size()) mixed.push_back(toml_string(name));
    } else if (survey.is_mostly_distinct || is_identifier(name) || counts_rows(table, columns[i])) {
      ignored.push_back(toml_string(name));
    } else if (survey.is_numeric() && survey.words > 0 &&
               std::ssize(first_values(table, columns[i])) <= most_numbered_classes) {
      mixed.push_back(toml_string(name));
    }
  }
  draft.data += text("ignore = {}  # Identifiers, dates and free text. All other columns are inputs.\n", ignored);
  draft.data += text("categorical = {}  # Columns whose numbers are codes. Those of words need no listing.\n", mixed);
  draft.data += text("missing = \"fill\"  # Or \"skip\" such rows, or \"error\". The file lacks {} values.\n", missing);
}

void draft_model(const Dataset& data, std::string_view format, Draft& draft) {
  const Variable& x = data.inputs.front();
  if (is_sequence(x)) {
    const bool tags = is_sequence(data.targets.front().labels);
    draft.model = text("name = \"{}\"  # A bidirectional LSTM with a label for each {}.\nembedding = 64\nwidth = 128\n",
                       tags ? "tagger" : "sequence_classifier", tags ? "token" : "sequence");
  } else if (!is_floating(x.dtype())) {
    draft.model =
        R"(layers = [{ type = "embedding", count = "vocabulary", width = 64 }, { type = "dense", width = "classes" }])"
        "\n";
  } else if (x.rank() != 4) {
    draft.model = "name = \"mlp\"\nhidden = [128, 128]\n";
  } else {
    draft.model = "name = \"resnet\"\nblocks = 1  # In each of three stages; 3 makes ResNet-20.\n";
  }
  if (format != "images") return;
  const int64_t longest = std::max({x.dim(2).value(), x.dim(3).value(), longest_image_side});
  const auto scaled = [&](int64_t axis) {
    return std::max<int64_t>(1, x.dim(axis).value() * longest_image_side / longest);
  };
  draft.data += text("size = [{}, {}]  # The height and width that every image is brought to.\n", scaled(2), scaled(3));
  draft.data += text("augment = {{ shift = {}, flip = false }}  # Flip too, if a mirror image has the same class.\n",
                     std::min(scaled(2), scaled(3)) / 16);
}

// Reads the data as the draft says, from a config that is there only for that long.
Dataset try_out(const Draft& draft, const std::filesystem::path& path) {
  write_file(path, config_text(draft));
  const auto removes = [](const std::filesystem::path* written) {
    std::error_code ignored;
    std::filesystem::remove(*written, ignored);
  };
  const std::unique_ptr<const std::filesystem::path, decltype(removes)> removal(&path, removes);
  try {
    return open_dataset(read_config(path), Split::train);
  } catch (const SettingError& error) {
    // The place in the config will be gone.
    const std::string_view message = error.what();
    const size_t key = message.find(": data.");
    fail("{}", key == std::string_view::npos ? message : message.substr(message.find(": ", key + 1) + 2));
  }
}

// Labels are classes if they can be read as such.
Dataset try_both_losses(Draft& draft, const std::filesystem::path& path) {
  try {
    return try_out(draft, path);
  } catch (const Error& with_classes) {
    draft.predicts_numbers = true;
    try {
      return try_out(draft, path);
    } catch (const Error&) {
      throw Error(with_classes.what());
    }
  }
}

}  // namespace

void write_first_config(const std::filesystem::path& data, const std::filesystem::path& path,
                        const FirstConfigOptions& options) {
  if (!exists(data)) fail("there is no file or folder {}", data);
  if (exists(symlink_status(path))) fail("{} exists already; name another file for the config, or remove it", path);
  const auto recognizes = [&](const DataFormat& format) { return format.recognizes(data); };
  const std::vector<DataFormat> formats = data_formats();
  const std::string_view format = std::ranges::find_if(formats, recognizes)->name;
  Draft draft = {.data = text("train = {}\n", toml_string(proximate(data, absolute(path).parent_path()).string()))};
  if (format == "csv") {
    draft_table(data, options, draft);
    draft.samples = try_out(draft, path).samples;
  } else {
    if (!options.label.empty()) draft.data += text("label = {}\n", toml_string(options.label));
    const Dataset dataset = try_both_losses(draft, path);
    draft.samples = dataset.samples;
    draft_model(dataset, format, draft);
  }
  write_file(path, config_text(draft));
}

}  // namespace weft
