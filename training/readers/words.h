#pragma once

// Internal: words and numbers in text, as data files and a model's metadata hold them. Blanks are spaces, tabs and
// carriage returns.

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// With A to Z lowered.
std::string lowered(std::string_view words);

// Without blanks at either end.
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

// What stands between the separators. One at the very end opens no further part, so empty `words` have none.
std::vector<std::string> parts_of(std::string_view words, char separator);

// Each entry with a line break after it. An entry that holds one is an error, which calls it `role`.
std::string joined_lines(const std::vector<std::string>& entries, std::string_view role);

}  // namespace weft
