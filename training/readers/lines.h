#pragma once

// Internal: the lines of a text file.

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

struct LinePosition {
  int64_t offset = 0;  // In bytes.
  int64_t number = 1;
};

// A cursor. Its line has no byte order mark, no line end, and no blanks at either end.
class Lines {
 public:
  explicit Lines(std::filesystem::path path, const LinePosition& start = {});

  bool at_end() const { return at_end_; }
  std::string_view line() const { return line_; }
  const LinePosition& position() const { return position_; }
  void advance();

  // An error such as "train.ctf:12: CAUSE".
  [[noreturn]] void reject(std::string_view cause) const { reject_at(position_.number, cause); }
  [[noreturn]] void reject_at(int64_t number, std::string_view cause) const;

 private:
  std::filesystem::path path_;
  std::ifstream file_;
  std::string buffer_;
  std::string_view line_;
  LinePosition position_;
  LinePosition next_;
  bool at_end_ = false;
};

std::string_view trimmed(std::string_view words);

// Removes the first word and the blanks around it from `words`, and gives it.
std::string_view take_word(std::string_view& words);

// The start of `words` in quotes, safe to print.
std::string excerpt(std::string_view words);

// Nothing unless the whole of `word` is a Number.
template <class Number>
std::optional<Number> parse_number(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc() && end == word.end() ? std::optional(number) : std::nullopt;
}

}  // namespace weft
