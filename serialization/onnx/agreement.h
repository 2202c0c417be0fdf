#pragma once

// Internal: sizes that must be equal, though their formulas differ. Weft's operators want proof, while a file may call
// one size "seq" here and "mask_len" there, or h here and 2 * (h / 2) there. So a lowering passes its operands through
// these, which leave the check to the run. They make no node where there is nothing to settle.

#include "weft/graph/variable.h"

namespace weft::onnx_import {

// `x` with the sizes `dims`, which must be its own, axis by axis.
Variable conformed(const Variable& x, const Dims& dims);
Variable conformed(const Variable& x, int64_t axis, const Dim& size);

// The operands, ready to broadcast against each other; none is expanded. Their last `skipped` axes take no part, as
// the matrices of a matmul do not. Null operands stay null.
Variables broadcastable(Variables operands, size_t skipped = 0);
// `x`, ready to broadcast to `dims`.
Variable broadcastable_to(const Variable& x, const Dims& dims);

// `reshape`, for element counts that may only turn out equal in the run.
Variable reshaped(const Variable& x, const Dims& dims);

}  // namespace weft::onnx_import
