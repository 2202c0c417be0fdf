#include "weft/training/readers/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <tuple>

#include "weft/tensor/text.h"
#include "weft/training/config/setting_tree.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view no_break_space = "\xC2\xA0";
constexpr std::string_view minus_sign = "\xE2\x88\x92";
// Commas come last, since they are the likeliest to be inside the cells of another kind.
constexpr std::array delimiters = {'\t', ';', '|', ','};
constexpr size_t sampled_rows = 200;
constexpr size_t sampled_bytes = size_t{16} << 20;

void tidy(std::string& cell) {
  if (cell.find_first_of("\r\n\t \xC2") == std::string::npos) return;
  for (size_t at = 0; (at = cell.find(no_break_space, at)) != std::string::npos;) cell.replace(at, 2, " ");
  std::ranges::replace_if(cell, [](char letter) { return letter == '\r' || letter == '\n' || letter == '\t'; }, ' ');
  cell.erase(std::ranges::unique(cell, [](char a, char b) { return a == ' ' && b == ' '; }).begin(), cell.end());
  cell = std::string(trimmed(cell));
}

// Removes a quoted cell from `rest`, and says whether its quotes closed.
bool take_quoted(std::string_view& rest, std::string& cell) {
  for (size_t end = 0; (end = rest.find('"', 1)) != std::string_view::npos; cell += '"') {
    cell += rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
    if (!rest.starts_with('"')) return true;
  }
  return false;
}

// Moves `position` past one record. It gives what is wrong with that, or null.
const char* split_record(std::string_view bytes, char delimiter, LinePosition& position, Cells& cells) {
  std::string_view rest = bytes.substr(position.offset);
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  const char* problem = nullptr;
  const auto is_end = [delimiter](char letter) { return letter == delimiter || letter == '\n' || letter == '\r'; };
  cells.clear();
  for (bool goes_on = true; goes_on;) {
    std::string& cell = cells.emplace_back();
    while (rest.starts_with(' ') && delimiter != ' ') rest.remove_prefix(1);
    const bool is_quoted = rest.starts_with('"');
    if (is_quoted && !take_quoted(rest, cell)) problem = "a quote opens here and never closes";
    position.number += std::ranges::count(cell, '\n');
    const std::string_view plain(rest.begin(), std::ranges::find_if(rest, is_end));
    if (!is_quoted) cell = plain;
    if (is_quoted && problem == nullptr && !trimmed(plain).empty()) {
      problem = "text follows a closing quote; a quote inside quotes is written twice";
    }
    tidy(cell);
    rest.remove_prefix(plain.size());
    goes_on = rest.starts_with(delimiter);
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
  }
  position = {std::ssize(bytes) - std::ssize(rest), position.number + 1};
  return problem;
}

bool is_empty(const std::string& cell) { return cell.empty(); }
bool is_blank(const Cells& cells) { return std::ranges::all_of(cells, is_empty); }

bool is_total(const std::string& cell) {
  constexpr std::array<std::string_view, 5> words = {"total", "total:", "totals", "grand total", "sum"};
  return std::ranges::count(words, lowered(cell)) != 0;
}

struct Record {
  LinePosition start;
  Cells cells;
};

// The first records that are not blank, as one delimiter divides them.
struct Sample {
  char delimiter = ',';
  std::vector<Record> records;
  size_t width = 1;      // The commonest number of cells.
  int64_t agreeing = 0;  // How many records have that number, if it is over 1.

  Sample(std::string_view bytes, char delimiter) : delimiter(delimiter) {
    bytes = bytes.substr(0, sampled_bytes);
    std::map<size_t, int64_t> counts;
    for (LinePosition position; position.offset < std::ssize(bytes) && records.size() < sampled_rows;) {
      Record record = {position};
      if (split_record(bytes, delimiter, position, record.cells) != nullptr || is_blank(record.cells)) continue;
      ++counts[record.cells.size()];
      records.push_back(std::move(record));
    }
    for (const auto& [cells, count] : counts) {
      if (count >= agreeing) std::tie(width, agreeing) = std::pair(cells, count);
    }
    if (width == 1) agreeing = 0;
  }
};

const Record* record_naming(const Sample& sample, const Cells& names) {
  const auto found = std::ranges::find_if(sample.records, [&](const Record& record) {
    return std::ranges::all_of(names, [&](const std::string& name) {
      return std::ranges::count(record.cells, lowered(name), [](const auto& cell) { return lowered(cell); }) != 0;
    });
  });
  return names.empty() || found == sample.records.end() ? nullptr : &*found;
}

Sample best_sample(std::string_view bytes, const TableOptions& options) {
  if (options.delimiter) return {bytes, *options.delimiter};
  const auto merit = [&](const Sample& sample) {
    return std::pair(record_naming(sample, options.expected) != nullptr, sample.agreeing);
  };
  Sample best(bytes, delimiters[0]);
  for (const char delimiter : std::span(delimiters).subspan(1)) {
    Sample sample(bytes, delimiter);
    if (merit(sample) > merit(best)) best = std::move(sample);
  }
  return best;
}

// A title fills few of the columns. A header fills all, but perhaps for that of row numbers.
const Record& first_full_record(const Sample& sample) {
  const auto filled = [](const Record& record) { return std::ranges::count(record.cells, false, is_empty); };
  const int64_t most = filled(*std::ranges::max_element(sample.records, {}, filled));
  const auto found = std::ranges::find_if(sample.records, [&](const Record& record) {
    return filled(record) + (record.cells[0].empty() ? 1 : 0) >= std::min<int64_t>(most, sample.width);
  });
  return *found;
}

// The other mark, or a space, may stand between groups of three digits.
std::optional<double> parse_decimal(std::string_view cell, char mark) {
  std::string plain(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (plain.starts_with(minus_sign)) plain.replace(0, minus_sign.size(), "-");
  const size_t first = plain.starts_with('-') ? 1 : 0;
  const std::string_view separators = mark == '.' ? ", " : ". ";
  size_t end = std::min({plain.find(mark), plain.find_first_of("eE"), plain.size()});
  if (plain.find_first_of(separators) < end) {
    for (; end > first + 4 && separators.find(plain[end - 4]) != std::string_view::npos; end -= 4)
      plain.erase(end - 4, 1);
    if (end > first + 3 || plain[first] == '0' || plain.find_first_of(separators) < end) return std::nullopt;
  }
  if (mark == ',' && plain.find('.') != std::string::npos) return std::nullopt;
  std::ranges::replace(plain, mark, '.');
  const std::optional<double> number = parse_number<double>(plain);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

// The one that more cells need.
std::optional<char> decimal_mark_of(const Sample& sample) {
  int64_t points = 0;
  int64_t commas = 0;
  for (const Record& record : sample.records) {
    for (const std::string& cell : record.cells) {
      const bool takes_point = parse_decimal(cell, '.').has_value();
      if (takes_point != parse_decimal(cell, ',').has_value()) ++(takes_point ? points : commas);
    }
  }
  if (points == commas) return std::nullopt;
  return points > commas ? '.' : ',';
}

}  // namespace

Table::Table(const std::filesystem::path& path, const TableOptions& options) : file_(path) {
  const std::string_view bytes = file_.bytes();
  if (bytes.substr(0, sampled_bytes).find('\0') != std::string_view::npos) {
    fail("{} has a zero byte, as UTF-16, Excel and compressed files do; save it as CSV in UTF-8", path);
  }
  const Sample sample = best_sample(bytes, options);
  if (sample.records.empty()) fail("{} has no rows", path);
  delimiter_ = sample.delimiter;
  decimal_mark_ = options.decimal_mark ? options.decimal_mark : decimal_mark_of(sample);
  if (!decimal_mark_) decimal_mark_ = options.usual_decimal_mark;

  if (options.has_header == false) {
    while (names_.size() < sample.width) names_.push_back(std::to_string(names_.size() + 1));
    index_rows({}, false);
    return;
  }
  const Record* named = record_naming(sample, options.expected);
  const Record& header = named != nullptr ? *named : first_full_record(sample);
  names_ = header.cells;
  const auto is_number = [](const std::string& cell) { return parse_decimal(cell, '.') || parse_decimal(cell, ','); };
  if (named == nullptr && !options.has_header && std::ranges::any_of(names_, is_number)) {
    fail("{}:{}: expected the names of the columns, but got the number {}; data.header says whether there are names",
         path, header.start.number, *std::ranges::find_if(names_, is_number));
  }
  index_rows(header.start, true);
}

void Table::index_rows(LinePosition position, bool has_header) {
  // A delimiter at the end of the header alone makes no column.
  const auto last_named = std::find_if_not(names_.rbegin(), names_.rend(), is_empty);
  const auto least = static_cast<size_t>(names_.rend() - last_named);
  Cells cells;
  std::vector<int64_t> totals;  // Their lines.
  while (position.offset < std::ssize(file_.bytes())) {
    const LinePosition start = position;
    const char* problem = split_record(file_.bytes(), delimiter_, position, cells);
    if (problem != nullptr) fail("{}:{}: {}", path(), start.number, problem);
    if (is_blank(cells) || (has_header && cells == names_)) continue;
    while (cells.size() > names_.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() < least || cells.size() > names_.size()) {
      fail("{}:{}: expected {} cells with {:?} between them, but got {}", path(), start.number, least, delimiter_,
           cells.size());
    }
    starts_.push_back(start);
    if (is_total(cells[0])) totals.push_back(start.number);
  }
  if (starts_.empty()) fail("{} has no rows below its header", path());
  if (size() > 2 && totals == std::vector{starts_.back().number}) {
    fail("{}:{}: this row looks like a total of the others, and no sample; remove it", path(), totals[0]);
  }
}

size_t Table::column(std::string_view name) const {
  const auto is_alike = [wanted = lowered(name)](const std::string& own) { return lowered(own) == wanted; };
  if (std::ranges::count(names_, name) == 1) return std::ranges::find(names_, name) - names_.begin();
  const auto count = std::ranges::count_if(names_, is_alike);
  if (count == 1) return std::ranges::find_if(names_, is_alike) - names_.begin();
  if (count > 1) fail("{} has {} columns named {}", path(), count, excerpt(name));
  fail("{} has no column {}; the nearest is {}", path(), excerpt(name),
       excerpt(nearest_name(name, Names(names_.begin(), names_.end()))));
}

void Table::read(int64_t index, Row& row) const {
  LinePosition position = starts_[index];
  row.line = position.number;
  split_record(file_.bytes(), delimiter_, position, row.cells);
  row.cells.resize(names_.size());
}

std::optional<double> Table::number(const Row& row, size_t column) const {
  const std::string& cell = row.cells[column];
  const bool has_point = decimal_mark_ == '.' || (!decimal_mark_ && delimiter_ != ';');
  if (const auto plain = has_point ? parse_number<double>(cell) : std::nullopt; plain && std::isfinite(*plain))
    return plain;
  if (decimal_mark_) return parse_decimal(cell, *decimal_mark_);
  const std::optional<double> with_point = parse_decimal(cell, '.');
  const std::optional<double> with_comma = parse_decimal(cell, ',');
  if (!with_point || !with_comma || with_point == with_comma) return with_point ? with_point : with_comma;
  reject(row, column,
         text("{} could be {} or {}; set data.decimal (for init, --decimal), or write a point and no separators", cell,
              *with_point, *with_comma));
}

void Table::reject(const Row& row, size_t column, std::string_view cause) const {
  fail("{}:{}: column {}: {}", path(), row.line, excerpt(names_[column]), cause);
}

bool looks_like_table(const std::filesystem::path& path) {
  if (!is_regular_file(path)) return false;
  const MappedFile file(path);
  const std::string_view start = file.bytes().substr(0, size_t{1} << 16);
  if (start.find('\0') != std::string_view::npos) return false;
  const Sample sample = best_sample(start, {});
  return sample.agreeing > 1 && 2 * sample.agreeing > std::ssize(sample.records);
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 7> words = {"", "?", "na", "n/a", "#n/a", "nan", "null"};
  return cell.size() <= 4 && std::ranges::count(words, lowered(cell)) != 0;
}

}  // namespace weft
