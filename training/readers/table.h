#pragma once

// Internal: CSV and TSV files, as RFC 4180 defines them and as spreadsheets save them.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/serialization/mapped_file.h"
#include "weft/training/readers/lines.h"

namespace weft {

// Whatever is not given is told from the first rows.
struct TableOptions {
  std::optional<char> delimiter;
  std::optional<char> decimal_mark;
  std::optional<bool> has_header;          // Without one, the columns are named 1, 2 and so on.
  std::vector<std::string> expected;       // Names by which to know the header from a title above it.
  std::optional<char> usual_decimal_mark;  // For a file that does not show its own.
};

struct Row {
  int64_t line = 0;
  std::vector<std::string> cells;  // One for each column, with no blanks at either end and no line break.
};

// It keeps only where each row starts, so the file may exceed memory. Empty rows, and repeats of the header, are none.
class Table {
 public:
  Table(const std::filesystem::path& path, const TableOptions& options);

  const std::filesystem::path& path() const { return file_.path(); }
  const std::vector<std::string>& names() const { return names_; }
  // In any letter case. No such column, or several, is an error.
  size_t column(std::string_view name) const;

  std::optional<char> decimal_mark() const { return decimal_mark_; }
  int64_t size() const { return std::ssize(starts_); }
  int64_t line_of(int64_t index) const { return starts_[index].number; }
  void read(int64_t index, Row& row) const;

  // Nothing unless the cell is a finite number. One that could be read in two ways, as 1,234 can, is an error.
  std::optional<double> number(const Row& row, size_t column) const;

  // An error such as `homes.csv:12: column "price": CAUSE`.
  [[noreturn]] void reject(const Row& row, size_t column, std::string_view cause) const;

 private:
  void index_rows(LinePosition position, bool has_header);

  MappedFile file_;
  char delimiter_ = ',';
  std::optional<char> decimal_mark_;
  std::vector<std::string> names_;
  std::vector<LinePosition> starts_;
};

// Whether the first lines of the file have equally many cells, and more than one.
bool looks_like_table(const std::filesystem::path& path);

// Empty, or a word for "no value", such as NA or ?.
bool is_missing(std::string_view cell);

}  // namespace weft
