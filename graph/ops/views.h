#pragma once

// Operators that rearrange elements. A negative axis counts from the end.

#include <cstdint>
#include <vector>

#include "weft/graph/variable.h"

namespace weft {

using Axes = std::vector<int64_t>;

// One of `dims` may be -1, for whatever size is left.
Variable reshape(const Operand& x, const Dims& dims);
// Merges the axes from `axis` on.
Variable flatten(const Operand& x, int64_t axis = 1);
// Removes an axis of size 1, or inserts one.
Variable squeeze(const Operand& x, int64_t axis);
Variable unsqueeze(const Operand& x, int64_t axis);

// Axis i of the result is axis `permutation[i]` of x. Without a permutation, the last two axes swap.
Variable transpose(const Operand& x, const Axes& permutation);
Variable transpose(const Operand& x);
Variable move_axis(const Operand& x, int64_t from, int64_t to);

Variable broadcast(const Operand& x, const Dims& dims);

// Every `step`th position of [begin, end) along `axis`. A negative number counts from the end, and a range outside the
// axis is an error.
Variable slice(const Operand& x, int64_t axis, const Dim& begin, const Dim& end, int64_t step = 1);
Variable flip(const Operand& x, int64_t axis);

// Equal parts, or parts of the given sizes.
Variables chunk(const Operand& x, int64_t count, int64_t axis = -1);
Variables split(const Operand& x, const Dims& sizes, int64_t axis = -1);
Variable concat(const Variables& parts, int64_t axis = -1, Location location = Location::current());
Variable stack(const Variables& parts, int64_t axis = 0, Location location = Location::current());
Variable pad(const Operand& x, int64_t axis, const Dim& before, const Dim& after, double value = 0);

}  // namespace weft
