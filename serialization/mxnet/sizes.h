#pragma once

// Internal: sizes that MXNet requires to be equal. A symbol file states few of them, so an unknown size starts out
// open. Where these cannot settle one or prove the two equal, they leave the check to the run, as agreement.h does.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft::mxnet {

// `x` with the sizes `dims`, which must be its own.
Variable agreed(const Variable& x, const Dims& dims);
Variable agreed(const Variable& x, int64_t axis, const Dim& size);

// The operands with equal sizes on every axis but `except`.
Variables same_sized(Variables operands, int64_t except = -1);
// Of operands with equal sizes.
Variable sum_of(const Variables& operands);
// The operands, ready to broadcast against each other.
Variables broadcasting(const Variables& operands);

// One of `dims` may be -1.
Variable reshaped(const Variable& x, const Dims& dims);
// [first axis, all the others].
Variable as_rows(const Variable& x);

}  // namespace weft::mxnet
