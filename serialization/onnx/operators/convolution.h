#pragma once

// Internal: the attributes of a sliding window, and the convolution that other families build on.

#include "weft/graph/attributes.h"
#include "weft/serialization/lowering/windows.h"
#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

// For the table of operators.
inline constexpr std::string_view volumes_at_most = "Over 3 spatial axes";

// The sizes of the axes after the batch and the channels.
Dims spatial_dims(const Variable& x);

// The attribute kernel_shape, which may be left out, as it must agree with `weight`.
Integers kernel_sizes(Call& call, const Variable& weight);

// From the attributes strides, dilations and pads.
lowering::WindowAxes read_window(Call& call, const Integers& sizes);
// The same over `x`, with auto_pad too.
lowering::WindowAxes read_window(Call& call, const Integers& sizes, const Variable& x);

// How many positions the window has on an axis.
Dim position_count(const lowering::WindowAxis& window, const Dim& length);

// With the attributes of Conv. `bias` may be null.
Variable convolution(Call& call, const Variable& x, const Variable& weight, const Variable& bias);

}  // namespace weft::onnx_import
