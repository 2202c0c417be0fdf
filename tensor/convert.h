#pragma once

// Internal: the one definition of converting between element types.

#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

#include "weft/tensor/dtype.h"

namespace weft {

template <class T>
concept Half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The C++ type of `arithmetic_type`.
template <class T>
using Arithmetic = std::conditional_t<Half<T>, float, T>;

// Of the two floats around an inexact `value`, the one whose last bit is set. Rounding that to 16 bits gives what
// rounding `value` itself would; the nearest float might instead land on a tie.
float round_to_odd(double value);

// To a float, the nearest value with ties to even. To an integer, floats truncate and saturate, NaN gives 0, and other
// integers wrap. To bool, `value != 0`.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (Half<To> && std::is_same_v<From, float>) {
    return To(value);
  } else if constexpr (Half<To>) {
    return To(round_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// `convert` over adjacent elements on the host.
void convert_elements(void* target, DType target_dtype, const void* source, DType source_dtype, size_t count);

}  // namespace weft
