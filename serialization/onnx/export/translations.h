#pragma once

// Internal: the steps from Weft's operators to ONNX's. All but the first are Translations.

#include "weft/serialization/onnx/export/verbatim.h"

namespace weft::onnx_export {

// A graph of `verbatim` nodes, leaves, casts, views, sizes, branches and loops, and whatever ONNX cannot express.
// Bodies stay as they are, until each is lowered in its turn.
Graph lowered(Graph graph);

// Attention, scans, and the other operators on offsets.
std::optional<Variables> translate_sequences(const Node& node, const Variables& inputs);
// Convolution, pooling and normalization, which ONNX wants with the channels first.
std::optional<Variables> translate_images(const Node& node, const Variables& inputs);
std::optional<Variables> translate_elementwise(const Node& node, const Variables& inputs);

// The least and the greatest value of a dtype, infinite for floats.
Variable extreme_value(DType dtype, bool is_greatest);
// From uint64 to int64 or back, keeping the order. ONNX Runtime sorts and finds extremes only in the second.
Variable with_top_bit_flipped(const Variable& x);

}  // namespace weft::onnx_export
