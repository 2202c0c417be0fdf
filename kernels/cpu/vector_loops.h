#pragma once

// Internal: the loops that fused regions are made of, for the best instruction set that the processor has.

#include <cstddef>

#include "weft/kernels/reference/reference.h"

namespace weft::cpu {

using Loop = reference::ScalarLoop;

// `operand` is the dtype of the last operand.
Loop loop_for(ScalarOp op, DType operand, DType result);

// a * b + c in float32.
Loop multiply_add_loop();

// Reduces each of `rows` adjacent rows of `columns` elements to one. `result` may be `values`.
using RowFold = void (*)(void* result, const void* values, size_t rows, size_t columns);

// Null where there is no vector version.
RowFold row_fold_for(ScalarOp reduction, DType dtype);

const char* vector_target_name();

}  // namespace weft::cpu
