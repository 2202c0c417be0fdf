#pragma once

// Internal: laying a convolution's weight out as the B of its products, in one pass. The data gradient is a convolution
// too, with the window flipped and the two kinds of channel swapped.

#include <memory>

#include "weft/kernels/backend.h"

namespace weft::cpu {

enum class WeightForm : uint8_t {
  direct,    // [groups, panels, places * steps, panel width]
  winograd,  // [16 planes, panels, steps, panel width]
};

// For a `conv` or `conv_data_gradient` node, whose factors have the dtype of `weight`.
Variable packed_conv_weight(const Node& node, const Variable& weight, WeightForm form);

// Packs the one input, in the direct form. It is the widened weight of the lowered convolution of `signature`.
std::unique_ptr<Kernel> make_direct_packing(const Signature& signature, const Shape& weight, int threads);
size_t direct_packing_bytes(const Signature& signature, const Shape& weight);

}  // namespace weft::cpu
