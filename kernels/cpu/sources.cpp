#include <algorithm>
#include <numeric>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/tensor/philox.h"

namespace weft::cpu {
namespace {

std::unique_ptr<Kernel> make_size(const Signature& signature, int /*threads*/) {
  const int64_t size = signature.bindings.evaluate(element_count(signature.node.attributes.dims()));
  return kernel_from("size", [=](const Arguments& arguments) { *arguments.output<int64_t>() = size; });
}

std::unique_ptr<Kernel> make_iota(const Signature& signature, int /*threads*/) {
  return kernel_from("iota", [count = signature.outputs[0].shape[0]](const Arguments& arguments) {
    std::iota(arguments.output<int64_t>(), arguments.output<int64_t>() + count, int64_t{0});
  });
}

std::unique_ptr<Kernel> make_random(const Signature& signature, int threads) {
  const int64_t count = element_count(signature.outputs[0].shape);
  const auto stream = static_cast<uint64_t>(signature.node.attributes.integer("stream"));
  const int parts = parts_for(20 * static_cast<double>(count), threads);
  return kernel_from("random", [=](const Arguments& arguments) {
    const auto* key = arguments.input<uint64_t>(0);
    for_shares(ceil_div(count, 4), parts, [&](Range blocks) {
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        const auto words = philox(key[0] ^ stream, key[1], static_cast<uint64_t>(block));
        std::transform(words.begin(), words.begin() + std::min<int64_t>(4, count - 4 * block),
                       arguments.output<float>() + 4 * block, unit_float);
      }
    });
  });
}

const bool registered = add_kernels({{"size", make_size}, {"iota", make_iota}, {"random", make_random}});

}  // namespace
}  // namespace weft::cpu
