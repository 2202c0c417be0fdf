#pragma once

// Comparing a result with the reference's.

#include <gtest/gtest.h>

#include "weft/tensor/tensor.h"

namespace weft::test {

// The distance from 1 to the next number of a floating-point dtype; 0 for the others.
double epsilon_of(DType dtype);

// The root mean square of the finite elements; 0 if there are none.
double typical_magnitude(const Tensor& tensor);

// An element may be off by `relative * |expected| + absolute`, or by what underflows. Other dtypes than floats are
// exact.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  bool nan_matches_infinity = false;  // NaN always matches NaN.
};

// Either tensor may be on any device. The message shows the worst element.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

}  // namespace weft::test
