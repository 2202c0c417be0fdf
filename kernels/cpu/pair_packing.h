#pragma once

// Internal: laying bfloat16 operands out as the pairs that `block_product.h` describes. It only moves bits, so it
// serves int16 too.

#include <cstdint>

#include "weft/kernels/cpu/block_product.h"

namespace weft::cpu {

// The `pack` and `pack_strips` of bfloat16. If `depth` is odd, zero completes the last pairs.
void pack_pairs(float* panels, Matrix<BFloat16> b, int64_t depth, int64_t columns);
void pack_pair_strips(float* strips, Matrix<BFloat16> a_transposed, int64_t depth, int64_t rows);

// Pairs each element of `first` with its like in `second`, or with zero if that is null.
void interleave(float* pairs, const BFloat16* first, const BFloat16* second, int64_t count);

}  // namespace weft::cpu
