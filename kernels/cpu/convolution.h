#pragma once

// Internal: the implementations of convolution, and the choice among them.

#include <memory>

#include "weft/kernels/backend.h"

namespace weft::cpu {

// Each lowers a `conv` or `conv_data_gradient` node on new inputs. The first picks among the others.
Variable lower_conv(const Node& node, const Variables& inputs, bool is_weight_reused);
Variable lower_depthwise_conv(const Node& node, const Variables& inputs);
Variable lower_direct_conv(const Node& node, const Variables& inputs);
Variable lower_winograd_conv(const Node& node, const Variables& inputs);
Variable lower_onednn_conv(const Node& node, const Variables& inputs);

// A `depthwise_conv` that also computes the pointwise convolution before it, which nothing else may read. Where that
// would gain nothing, `conv` itself.
Variable with_expansion(const Variable& conv);

// A matmul, if that serves a `conv_weight_gradient` better than its own kernels; otherwise null.
Variable lower_weight_gradient(const Node& node, const Variables& inputs);
// For a `conv_weight_gradient` whose new inputs are bfloat16.
Variable lower_paired_weight_gradient(const Node& node, const Variables& inputs);

// The attributes of the lowered node.
Attributes conv_attributes(const Node& node);

std::unique_ptr<Kernel> make_direct_conv(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_direct_weight_gradient(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_depthwise_weight_gradient(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_gathered_weight_gradient(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_winograd_weight_gradient(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_onednn_weight_gradient(const Signature& signature);

}  // namespace weft::cpu
