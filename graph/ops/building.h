#pragma once

// Internal: small steps that operators, gradients and decompositions are built from.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "weft/graph/node.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/views.h"
#include "weft/graph/traversal.h"

namespace weft {

// A number as a constant of `dtype`, which must be able to hold it. Any other operand as it is.
Variable as_dtype(const Operand& x, DType dtype);
// The operands, with a number given the dtype of the other. Numbers alone are float32, or int64 if both are integers.
Variables in_one_dtype(const Operand& a, const Operand& b);

// `x` in the dtype that arithmetic on it is done in.
inline Variable widen(const Variable& x) { return cast(x, arithmetic_type(x.dtype())); }

// The gradient of a broadcast from `dims`.
Variable sum_to(const Variable& dy, const Dims& dims);

// 0 to count - 1.
Axes first_axes(size_t count);
// The sizes of the axes [begin, end).
Dims dims_between(const Dims& dims, size_t begin, size_t end);
Dims joined(Dims first, const Dims& second);

// Between the public layout, [batch, channels, spatial...], and that of the primitives.
inline Variable channels_last(const Variable& x) { return move_axis(x, 1, -1); }
inline Variable channels_first(const Variable& x) { return move_axis(x, -1, 1); }

// Integer `indices` as int64. One outside [0, count) fails a run that uses the result.
Variable checked_indices(const Variable& indices, const Dim& count);

// The gradient of `gather(x, indices, axis)`, where that axis of x has length `size`.
Variable scatter_into_zeros(const Variable& updates, const Variable& indices, size_t axis, const Dim& size);

// `log(1 + exp(-|x|))`.
Variable softplus_less_relu(const Variable& x);

// float32, uniform in [0, 1).
Variable random_stream(const Dims& dims, uint64_t stream);
Variable dropout(const Operand& x, double rate, uint64_t stream);

// The gradient rule of a composite that has none of its own.
Variables gradient_of_decomposition(const Backward& backward);

// The nodes that `roots` need whose ids are `first_id` or more, in order. Older nodes are not even visited.
NodeList nodes_since(const Variables& roots, uint64_t first_id);

}  // namespace weft
