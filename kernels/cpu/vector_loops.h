#pragma once

// Internal: the loops that fused regions are made of, for the best instruction set that the processor has.

#include <cstddef>

#include "weft/kernels/reference/reference.h"

namespace weft::cpu {

using Loop = reference::ScalarLoop;

// `operand` is the dtype of the last operand.
Loop loop_for(ScalarOp op, DType operand, DType result);

// All in float32, so a condition is a float whose bits are all set or all clear. Null if there is no vector loop.
Loop float_loop(ScalarOp op);

// a * b + c in float32.
Loop multiply_add_loop();

const char* vector_target_name();

}  // namespace weft::cpu
