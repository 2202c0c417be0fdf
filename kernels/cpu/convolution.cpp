#include "weft/kernels/cpu/convolution.h"

#include <algorithm>
#include <cstdlib>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"

namespace weft::cpu {
namespace {

std::unique_ptr<Kernel> make_weight_gradient(const Signature& signature, int threads) {
  const auto is_empty = [](const Layout& layout) { return element_count(layout.shape) == 0; };
  if (prefers_onednn(signature.node) && std::ranges::none_of(signature.inputs, is_empty)) {
    return make_onednn_weight_gradient(signature);
  }
  return make_direct_weight_gradient(signature, threads);
}

const bool registered = add_kernels({{"conv_weight_gradient", make_weight_gradient, gives_wide_float}});

}  // namespace

bool prefers_onednn(const Node& node) {
  const Dims& weight = node.is(op::conv_weight_gradient) ? node.types[0].dims : node.inputs[1].dims();
  const std::optional<int64_t> count = element_count(weight).known();
  if (!gives_float32(node) || count.value_or(0) == 0 || element_count(node.inputs[0].dims()) == 0) return false;
  if (std::getenv("XDNN")) return true;
  return node.attributes.integer("groups") > 1 || *count * sizeof(float) > level2_cache_bytes();
}

}  // namespace weft::cpu
