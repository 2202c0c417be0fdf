#pragma once

// Internal: float32 matmuls and convolutions of dequantized bytes, which is how ONNX's QDQ models spell theirs. They
// multiply the integers exactly, in int16, and scale the sums.

#include "weft/graph/node.h"

namespace weft::cpu {

// For a `matmul` or `conv` on new inputs, whose weight is packed once. Null unless both operands are dequantized.
Variable lower_quantized_product(const Node& node, const Variables& inputs);

}  // namespace weft::cpu
