#pragma once

// Internal: how the columns of a table become numbers.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "weft/training/readers/table.h"

namespace weft {

// What one column holds.
struct ColumnSurvey {
  int64_t numbers = 0;
  int64_t words = 0;  // Cells that are neither numbers nor missing.
  int64_t missing = 0;
  int64_t first_word = 0;  // The row of one.
  // Whether most words are unlike the others, as names, dates and free text are.
  bool is_mostly_distinct = false;

  bool is_numeric() const { return numbers >= words; }
};

std::vector<ColumnSurvey> survey_columns(const Table& table, const std::vector<size_t>& columns);

// Whether so many different values among `count` are too many to be meant as categories.
bool are_too_many_categories(int64_t different, int64_t count);

// The name of the column that is evidently the label, such as "class", if there is one.
std::optional<std::string> evident_label(const Table& table);

// The values of a column of classes or categories.
class Categories {
 public:
  Categories() = default;
  explicit Categories(std::vector<std::string> names);
  // In numerical or alphabetical order. Two spellings of one word or number are an error, unless `merges` is set.
  static Categories of(const Table& table, size_t column, std::span<const int64_t> rows, std::optional<bool> merges);

  const std::vector<std::string>& names() const { return names_; }
  // By its spelling, or failing that in another letter case or as the same number.
  std::optional<int64_t> find(const Table& table, const Row& row, size_t column) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, int64_t> exact_;
  std::unordered_map<std::string, int64_t> loose_;
};

// A column among a model's inputs: one number, `(x - mean) / deviation`, or else one for each category.
struct Feature {
  std::string name;
  bool is_categorical = false;
  double mean = 0;
  double deviation = 1;
  double fill = 0;  // What a missing number is taken for.
  Categories categories;

  int64_t width() const { return std::max<int64_t>(1, std::ssize(categories.names())); }
};

// For the metadata: a line for each feature, with tabs between its fields.
std::string to_text(const std::vector<Feature>& features);
std::vector<Feature> features_in(std::string_view saved);

}  // namespace weft
