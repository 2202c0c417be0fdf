#include "weft/training/config/table_columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <locale>
#include <map>
#include <unordered_set>

#include "weft/tensor/text.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr int64_t always_few_enough = 20;
constexpr int64_t most_unasked_categories = 1000;
constexpr size_t max_categories = size_t{1} << 16;

std::string loose_form(std::string_view name) {
  const std::optional<double> number = parse_number<double>(name);
  return number ? text("{}", *number) : lowered(name);
}

std::string loose_form(const Table& table, const Row& row, size_t column) {
  const std::optional<double> number = table.number(row, column);
  return number ? text("{}", *number) : loose_form(row.cells[column]);
}

bool is_utf8(const std::string& bytes) {
  const auto& codec = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* first = reinterpret_cast<const char8_t*>(bytes.data());
  std::mbstate_t state = {};
  return codec.length(state, first, first + bytes.size(), bytes.size()) == std::ssize(bytes);
}

}  // namespace

bool are_too_many_categories(int64_t different, int64_t count) {
  return different > std::clamp(count / 2, always_few_enough, most_unasked_categories);
}

std::vector<ColumnSurvey> survey_columns(const Table& table, const std::vector<size_t>& columns) {
  std::vector<ColumnSurvey> surveys(columns.size());
  std::vector<std::unordered_set<std::string>> seen(columns.size());
  Row row;
  for (int64_t index = 0; index < table.size(); ++index) {
    table.read(index, row);
    for (size_t i = 0; i < columns.size(); ++i) {
      ColumnSurvey& survey = surveys[i];
      const std::string& cell = row.cells[columns[i]];
      if (table.number(row, columns[i])) {
        ++survey.numbers;
      } else if (is_missing(cell)) {
        ++survey.missing;
      } else {
        if (survey.words++ == 0) survey.first_word = index;
        if (std::ssize(seen[i]) <= most_unasked_categories) seen[i].insert(cell);
      }
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    surveys[i].is_mostly_distinct = are_too_many_categories(std::ssize(seen[i]), surveys[i].words);
  }
  return surveys;
}

std::optional<std::string> evident_label(const Table& table) {
  for (const std::string_view word : {"label", "labels", "target", "class", "y"}) {
    const auto found = std::ranges::find(table.names(), word, [](const std::string& name) { return lowered(name); });
    if (found != table.names().end()) return *found;
  }
  return std::nullopt;
}

Categories::Categories(std::vector<std::string> names) : names_(std::move(names)) {
  for (int64_t i = 0; i < std::ssize(names_); ++i) {
    exact_.emplace(names_[i], i);
    // A loose form that two names share stands for neither.
    if (const auto [entry, is_new] = loose_.emplace(loose_form(names_[i]), i); !is_new) entry->second = -1;
  }
}

Categories Categories::of(const Table& table, size_t column, std::span<const int64_t> rows,
                          std::optional<bool> merges) {
  std::map<std::string, std::pair<std::string, int64_t>> found;  // With its first spelling, and the line of that.
  Row row;
  for (const int64_t index : rows) {
    table.read(index, row);
    const std::string& cell = row.cells[column];
    if (cell.empty()) continue;
    const auto [entry, is_new] =
        found.try_emplace(merges == false ? cell : loose_form(table, row, column), cell, row.line);
    const auto& [spelling, line] = entry->second;
    if (is_new && !is_utf8(cell)) table.reject(row, column, text("{} is not UTF-8; save the file so", excerpt(cell)));
    if (found.size() > max_categories) table.reject(row, column, text("it has over {} categories", max_categories));
    if (spelling == cell || merges) continue;
    table.reject(row, column,
                 text("{} is like {} on line {}; data.merge_spellings says whether they are one", excerpt(cell),
                      excerpt(spelling), line));
  }
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const auto& [form, first] : found) names.push_back(first.first);
  const auto value_of = [](const std::string& name) {
    const double number = parse_number<double>(name).value_or(HUGE_VAL);
    return std::isnan(number) ? HUGE_VAL : number;
  };
  std::ranges::stable_sort(names, {}, value_of);
  return Categories(std::move(names));
}

std::optional<int64_t> Categories::find(const Table& table, const Row& row, size_t column) const {
  if (const auto entry = exact_.find(row.cells[column]); entry != exact_.end()) return entry->second;
  const auto entry = loose_.find(loose_form(table, row, column));
  return entry == loose_.end() || entry->second < 0 ? std::nullopt : std::optional(entry->second);
}

std::string to_text(const std::vector<Feature>& features) {
  std::string lines;
  for (const Feature& feature : features) {
    lines += feature.name + '\t';
    lines +=
        feature.is_categorical ? "category" : text("number\t{}\t{}\t{}", feature.mean, feature.deviation, feature.fill);
    for (const std::string& name : feature.categories.names()) lines += '\t' + name;
    lines += '\n';
  }
  return lines;
}

std::vector<Feature> features_in(std::string_view saved) {
  std::vector<Feature> features;
  for (const std::string& line : parts_of(saved, '\n')) {
    const std::vector<std::string> fields = parts_of(line, '\t');
    if (fields.size() > 1 && fields[1] == "category") {
      features.push_back(
          {.name = fields[0], .is_categorical = true, .categories = Categories({fields.begin() + 2, fields.end()})});
      continue;
    }
    const auto number_at = [&](size_t index) {
      const auto number =
          fields.size() == 5 && fields[1] == "number" ? parse_number<double>(fields[index]) : std::nullopt;
      if (!number) fail("the model's metadata has the damaged column {}", excerpt(line));
      return *number;
    };
    const double mean = number_at(2);
    features.push_back({.name = fields[0], .mean = mean, .deviation = number_at(3), .fill = number_at(4)});
  }
  return features;
}

}  // namespace weft
