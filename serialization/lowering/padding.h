#pragma once

// Internal: lengthening and shortening one axis.

#include <cstdint>

#include "weft/graph/variable.h"

namespace weft::lowering {

// What lies beyond the ends of a b c. Any amount works, however short the axis.
enum class Border : uint8_t {
  edge,       // a a | a b c | c c
  reflect,    // c b | a b c | b a
  symmetric,  // b a | a b c | c b
  wrap,       // b c | a b c | a b
};

// In both, a negative amount removes elements. `value` is a number, or a scalar of the dtype of `x`.
Variable pad_constant(const Variable& x, int64_t axis, const Dim& before, const Dim& after, const Operand& value = 0);
Variable pad_border(const Variable& x, int64_t axis, const Dim& before, const Dim& after, Border border);

// Any int64 `positions`, as positions inside an axis of length `size`.
Variable positions_inside(const Variable& positions, const Dim& size, Border border);

}  // namespace weft::lowering
