#pragma once

// Internal: formatting and failing. Any type with a `to_string` overload, and any vector of them, can be an argument.

#include <fmt/base.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "weft/tensor/error.h"

namespace weft {
namespace detail {

std::string vformat(fmt::string_view pattern, fmt::format_args arguments);

template <class T>
auto printable(const T& value) {
  using std::to_string;
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (requires { value.native(); }) {
    return value.string();
  } else if constexpr (requires { to_string(value); }) {
    return std::string(to_string(value));
  } else {
    std::string items;
    for (const auto& item : value) {
      const auto text = printable(item);
      items += detail::vformat(items.empty() ? "{}" : ", {}", fmt::make_format_args(text));
    }
    return "[" + items + "]";
  }
}

template <class... Arguments>
using Pattern = fmt::format_string<decltype(printable(std::declval<const Arguments&>()))...>;

template <class... Printables>
std::string format_printables(fmt::string_view pattern, const Printables&... values) {
  return detail::vformat(pattern, fmt::make_format_args(values...));
}

}  // namespace detail

template <class... Arguments>
std::string text(detail::Pattern<Arguments...> pattern, const Arguments&... arguments) {
  return detail::format_printables(pattern.get(), detail::printable(arguments)...);
}

template <class... Arguments>
[[noreturn]] void fail(detail::Pattern<Arguments...> pattern, const Arguments&... arguments) {
  throw Error(detail::format_printables(pattern.get(), detail::printable(arguments)...));
}

}  // namespace weft
