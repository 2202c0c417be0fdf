#pragma once

// Internal: float32 matmuls and convolutions of dequantized bytes, which is how ONNX's QDQ models spell theirs. They
// multiply the integers exactly, in int16, and scale the sums.

#include "weft/graph/node.h"

namespace weft::cpu {

// Lowers a `matmul` or `conv` whose weight is packed once. Null unless both operands are dequantized, each sum has one
// scale and fits int32, and a convolution has one group and an even number of channels.
Variable lower_quantized_product(const Node& node, const Variables& inputs);

}  // namespace weft::cpu
