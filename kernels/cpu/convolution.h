#pragma once

// Internal: the choice among the implementations of convolution.

#include <memory>

#include "weft/kernels/backend.h"

namespace weft::cpu {

// For `conv` and either of its gradients. oneDNN has the grouped and the large ones; Weft's direct kernels have
// float64, and the layers whose weights fit the second-level cache.
bool prefers_onednn(const Node& node);

std::unique_ptr<Kernel> make_direct_weight_gradient(const Signature& signature, int threads);
std::unique_ptr<Kernel> make_onednn_weight_gradient(const Signature& signature);

}  // namespace weft::cpu
