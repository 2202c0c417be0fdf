#include "weft/serialization/mxnet/call.h"

#include <strings.h>

#include <algorithm>
#include <charconv>

#include "weft/graph/node.h"
#include "weft/tensor/text.h"

namespace weft::mxnet {
namespace {

constexpr std::string_view none = "None";

std::string_view trimmed(std::string_view words, std::string_view margin = " \t") {
  words.remove_prefix(std::min(words.find_first_not_of(margin), words.size()));
  return words.substr(0, words.find_last_not_of(margin) + 1);
}

template <class Number>
Number parse_number(std::string_view key, std::string_view word) {
  // Python 2 writes a long as 3L.
  const std::string_view digits = trimmed(word, " +L");
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) {
    fail(R"(expected {} for "{}", but got "{}")", std::is_integral_v<Number> ? "whole numbers" : "numbers", key, word);
  }
  return number;
}

// Of (3, 3), [3,3], (3,), (3), 3 or ().
std::vector<std::string_view> items_of(std::string_view tuple) {
  std::vector<std::string_view> items;
  for (std::string_view rest = trimmed(tuple, " ()[]"); !rest.empty();) {
    const size_t comma = std::min(rest.find(','), rest.size());
    items.push_back(trimmed(rest.substr(0, comma)));
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  return items;
}

template <class Number>
std::vector<Number> numbers_of(const Settings& settings, std::string_view key, const std::vector<Number>& fallback) {
  if (!settings.has(key)) return fallback;
  std::vector<Number> numbers;
  for (const std::string_view item : items_of(settings.string(key))) numbers.push_back(parse_number<Number>(key, item));
  return numbers.empty() ? fallback : numbers;
}

}  // namespace

bool Settings::has(std::string_view key) const {
  const auto found = node_.attributes.find(key);
  return found != node_.attributes.end() && trimmed(found->second) != none;
}

std::string_view Settings::string(std::string_view key) const {
  if (!has(key)) fail("the attribute \"{}\" is missing", key);
  return trimmed(node_.attributes.find(key)->second);
}

bool Settings::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  const std::string value(string(key));
  if (value == "1" || strcasecmp(value.c_str(), "true") == 0) return true;
  if (value == "0" || strcasecmp(value.c_str(), "false") == 0) return false;
  fail(R"(expected True or False for "{}", but got "{}")", key, value);
}

int64_t Settings::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : parse_number<int64_t>(key, string(key));
}

double Settings::real(std::string_view key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : parse_number<double>(key, string(key));
}

DType Settings::dtype(std::string_view key, DType fallback) const {
  return has(key) ? parse_dtype(string(key)) : fallback;
}

std::string_view Settings::word(std::string_view key, std::initializer_list<std::string_view> words) const {
  if (!has(key)) return *words.begin();
  if (std::ranges::count(words, string(key)) == 0) {
    fail(R"(expected one of {} for "{}", but got "{}")", words, key, string(key));
  }
  return string(key);
}

Integers Settings::integers(std::string_view key, const Integers& fallback) const {
  return numbers_of(*this, key, fallback);
}

std::vector<double> Settings::reals(std::string_view key, const std::vector<double>& fallback) const {
  return numbers_of(*this, key, fallback);
}

std::vector<std::optional<int64_t>> Settings::optional_integers(std::string_view key) const {
  std::vector<std::optional<int64_t>> numbers;
  if (!has(key)) return numbers;
  for (const std::string_view item : items_of(string(key))) {
    numbers.push_back(item == none ? std::nullopt : std::optional(parse_number<int64_t>(key, item)));
  }
  return numbers;
}

Integers Settings::each(std::string_view key, size_t count, std::optional<int64_t> fallback) const {
  Integers numbers = integers(key, fallback ? Integers(count, *fallback) : Integers());
  if (numbers.size() != count) fail("expected {} numbers for \"{}\", but got {}", count, key, numbers);
  return numbers;
}

const Variable& Call::operator[](size_t index) const {
  if (index >= inputs_.size()) fail("expected at least {} inputs, but got {}", index + 1, inputs_.size());
  return inputs_[index];
}

int64_t Call::axis(std::string_view key, std::optional<int64_t> fallback) const {
  return static_cast<int64_t>(normalize_axis(integer(key, fallback), (*this)[0].rank()));
}

}  // namespace weft::mxnet
