#pragma once

// Internal: vector loops that convert between dtypes. Each is null where there is none.

#include "weft/kernels/cpu/vector_loops.h"

namespace weft::cpu {

Loop cast_loop(DType operand, DType result);

// An operation on two 16-bit floats, done in float32 and rounded.
Loop narrow_loop(ScalarOp op, DType dtype);

}  // namespace weft::cpu
