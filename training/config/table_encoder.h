#pragma once

// Internal: from the rows of a table to batches.

#include <memory>

#include "weft/training/config/table_columns.h"
#include "weft/training/readers/arrays.h"

namespace weft {

// What becomes of a row with a missing value.
enum class Missing : uint8_t { error, fill, skip };

struct TableEncoder {
  Table table;
  Missing missing = Missing::error;
  std::vector<Feature> features;
  std::vector<size_t> columns;        // Of the features.
  std::vector<size_t> label_columns;  // None for predictions.
  std::optional<Categories> classes;  // Unless the labels are numbers.

  void set_features(std::vector<Feature> chosen);
  int64_t width() const;

  // Fails, with the cell and `cause`, unless missing values are allowed.
  void tolerate(const Row& row, size_t column, std::string_view cause) const;

  // "input", float32 [rows, width], and "label".
  Batch encode(std::span<const int64_t> rows) const;
};

// Every row is checked at once. If their inputs take more than `window_bytes`, each batch is parsed when it is due.
Reader reader_of(const std::shared_ptr<const TableEncoder>& encoder, const std::vector<int64_t>& rows,
                 const BatchOptions& options, int64_t window_bytes);

}  // namespace weft
