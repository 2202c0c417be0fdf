#pragma once

// Operators that pick and place elements by index. Indices have any integer dtype. One outside its axis, a negative one
// too, is an error in the run.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft {

// The slices of `x` at `indices`, whose axes take the place of `axis`, as in NumPy's `take`.
Variable gather(const Operand& x, const Operand& indices, int64_t axis = 0);

// One element of `x` for each index, as in NumPy: the two have one rank, and broadcast on the other axes.
Variable take_along_axis(const Operand& x, const Operand& indices, int64_t axis = -1);

// `x` with `updates` added to the slices at `indices`. `updates` broadcasts to the type of `gather(x, indices, axis)`.
Variable scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int64_t axis = 0);
// The same, overwriting. Of equal indices, the last in row-major order wins.
Variable scatter(const Operand& x, const Operand& indices, const Operand& updates, int64_t axis = 0);

// [..., classes]: 1 at each index and 0 elsewhere.
Variable one_hot(const Operand& indices, const Dim& classes, DType dtype = f32);

}  // namespace weft
