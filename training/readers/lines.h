#pragma once

// Internal: the lines of a text file.

#include <cstdint>
#include <filesystem>
#include <fstream>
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

}  // namespace weft
