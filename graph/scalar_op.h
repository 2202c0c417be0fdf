#pragma once

// Internal: the one table of elementwise operations.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "weft/tensor/dtype.h"

namespace weft {

// Operands share one dtype, which is the result's too, except as noted. Floats follow IEEE and <cmath>; the 16-bit
// ones compute in float32. Integers wrap. No operation traps: an integer divided by zero gives 0.
enum class ScalarOp : uint8_t {
  copy,
  cast,  // To the attribute "dtype". Floats truncate and saturate to integers, NaN gives 0; to bool is `x != 0`.
  negate,
  abs,
  sign,  // NaN gives NaN.
  relu,  // NaN gives NaN.
  floor,
  ceil,
  round,  // Ties to even.
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  sigmoid,
  erf,
  logical_not,
  add,
  subtract,
  multiply,
  divide,     // Integers truncate.
  remainder,  // Has the sign of the divisor, as in NumPy.
  power,      // An integer to a negative power is the truncated real result.
  maximum,    // This and `minimum` give NaN if either operand is.
  minimum,
  if_positive,  // `a > 0 ? b : 0`.
  equal,        // Comparisons give bool.
  not_equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  select,  // `a ? b : c`, with a bool `a`.
};

inline constexpr size_t scalar_op_count = static_cast<size_t>(ScalarOp::select) + 1;

// The dtypes that an operation takes.
enum class Domain : uint8_t { any, numbers, floats, booleans };

struct ScalarInfo {
  std::string_view name;
  size_t arity = 1;
  Domain domain = Domain::any;
  bool compares = false;
};

const ScalarInfo& info_of(ScalarOp op);
bool contains(Domain domain, DType dtype);

// Reductions are named by their ScalarOp: add, multiply, maximum or minimum. Those of no elements give 0, 1, and the
// lowest and highest value of the dtype (an infinity for floats).

}  // namespace weft
