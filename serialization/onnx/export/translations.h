#pragma once

// Internal: the steps from Weft's operators to ONNX's.

#include "weft/serialization/onnx/export/padding.h"
#include "weft/serialization/onnx/export/verbatim.h"

namespace weft::onnx_export {

// A graph of `verbatim` nodes, leaves, casts, views, sizes, branches and loops, and whatever ONNX cannot express.
// Bodies stay as they are, until each is lowered in its turn.
Graph lowered(Graph graph);

// The Translations, in the order in which `lowered` applies them.

// Attention, scans, and the other operators on offsets.
std::optional<Variables> translate_sequences(const Node& node, const Variables& inputs);
// Convolution, pooling and normalization, which ONNX wants with the channels first.
std::optional<Variables> translate_images(const Node& node, const Variables& inputs);
// All the others. It hands the elementwise ones on.
std::optional<Variables> translate_operators(const Node& node, const Variables& inputs);
std::optional<Variables> translate_elementwise(const Node& node, const Variables& inputs);

// What they share.

// The results of the `op::scan` `node` from ONNX's RNN, GRU or LSTM, if its step is one of those.
std::optional<Variables> as_standard_cell(const Node& node, const Variables& inputs, const Padding& padding);

// The input of `x` if that is a reshape, or else `x`.
Variable unreshaped(const Variable& x);
// The least and the greatest value of a dtype, infinite for floats.
Variable extreme_value(DType dtype, bool is_greatest);
// From uint64 to int64 or back, keeping the order. ONNX Runtime sorts and finds extremes only in the second.
Variable with_top_bit_flipped(const Variable& x);

}  // namespace weft::onnx_export
