#pragma once

// Internal: elementwise functions that other frameworks have and Weft composes.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft::lowering {

// `x > 0 ? x : slope * x`. The slope broadcasts as in NumPy; `along_axis` lines it up with the channels.
Variable prelu(const Variable& x, const Variable& slope);
// `gamma * elu(x, alpha)`.
Variable selu(const Variable& x, double alpha = 1.6732632423543772, double gamma = 1.0507009873554805);
// `alpha * x + beta`, clipped to [0, 1].
Variable hard_sigmoid(const Variable& x, double alpha, double beta);
// `x / (1 + |x|)`.
Variable softsign(const Variable& x);
// 1 at the first greatest element along `axis`, and 0 elsewhere.
Variable hardmax(const Variable& x, int64_t axis);

Variable asinh(const Variable& x);
Variable acosh(const Variable& x);
Variable atanh(const Variable& x);

// Ties go away from zero, as with C's `round`.
Variable round_half_away(const Variable& x);
// Has the sign of `a`, as with C's `fmod`.
Variable truncated_remainder(const Variable& a, const Variable& b);

// The vector `values`, shaped to broadcast along `axis` of an operand of rank `rank`.
Variable along_axis(const Variable& values, int64_t axis, size_t rank);

}  // namespace weft::lowering
