#pragma once

// Internal: the operations of scalar_op.h that C++ leaves undefined, or defines in another way.

#include <cmath>
#include <concepts>
#include <type_traits>

namespace weft::reference::arithmetic {

// The type in which arithmetic on T cannot overflow. Narrower unsigned types would be promoted to int.
template <class T>
constexpr auto wrapping(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(+value);
  } else {
    return value;
  }
}

template <class T>
constexpr bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>) {
    return value < 0;
  } else {
    return false;
  }
}

template <class T>
constexpr bool is_minus_one(T value) {
  return is_negative(value) && value == static_cast<T>(-1);
}

constexpr auto is_nan = []<class T>(T x) { return std::floating_point<T> && std::isnan(x); };

constexpr auto negate = []<class T>(T x) { return static_cast<T>(-wrapping(x)); };
constexpr auto add = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); };
constexpr auto subtract = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); };
constexpr auto multiply = []<class T>(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); };
constexpr auto maximum = []<class T>(T a, T b) { return a > b || is_nan(a) ? a : b; };
constexpr auto minimum = []<class T>(T a, T b) { return a < b || is_nan(a) ? a : b; };

constexpr auto abs = []<class T>(T x) {
  if constexpr (std::integral<T>) {
    return is_negative(x) ? negate(x) : x;
  } else {
    return std::abs(x);
  }
};

constexpr auto sign = []<class T>(T x) { return is_nan(x) ? x : static_cast<T>((x > 0) - is_negative(x)); };

constexpr auto divide = []<class T>(T a, T b) {
  if constexpr (std::integral<T>) {
    if (b == 0) return T{0};
    if (is_minus_one(b)) return negate(a);
  }
  return static_cast<T>(a / b);
};

constexpr auto remainder = []<class T>(T a, T b) {
  T truncated = 0;
  if constexpr (std::integral<T>) {
    if (b != 0 && !is_minus_one(b)) truncated = static_cast<T>(a % b);
    if (truncated == 0) return truncated;
  } else {
    truncated = std::fmod(a, b);
    if (truncated == 0) return std::copysign(truncated, b);
  }
  return is_negative(truncated) == is_negative(b) ? truncated : add(truncated, b);
};

constexpr auto power = []<class T>(T base, T exponent) -> T {
  if constexpr (std::integral<T>) {
    if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
    T result = 1;
    for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, base = multiply(base, base)) {
      if (bits % 2 == 1) result = multiply(result, base);
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
};

}  // namespace weft::reference::arithmetic
