#pragma once

// Internal: integer arithmetic on sizes that only a run gives values to. Every result is exact whatever the symbols
// stand for, and is a plain number, or one of the operands, wherever the signs of sizes decide it.

#include <concepts>

#include "weft/graph/dim.h"

namespace weft::onnx_import {

struct Formula {
  Dim value;
  // Whether it is known not to be negative, as the size of an axis is, though `value` may not show it.
  bool is_size = false;

  Formula(Dim dim = 0, bool known_as_size = false) : value(std::move(dim)), is_size(known_as_size) {}
  template <std::integral Integer>
  Formula(Integer number) : value(number) {}
};

bool is_never_negative(const Formula& x);

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
// Truncates. A divisor that may be negative is an error, unless both are numbers.
Formula operator/(const Formula& a, const Formula& b);
Formula maximum(const Formula& a, const Formula& b);
Formula minimum(const Formula& a, const Formula& b);

// Truth is 1, and falsehood 0.
Formula operator<(const Formula& a, const Formula& b);
Formula equal(const Formula& a, const Formula& b);
Formula where(const Formula& condition, const Formula& if_true, const Formula& if_false);

}  // namespace weft::onnx_import
