// Products with a sparse matrix, and replacing rows in place.

#include <algorithm>
#include <cstring>

#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"
#include "weft/tensor/text.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/sparse.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

// Each part owns some rows of the result and looks at every entry, so the order of the sums is fixed.
void multiply_into_rows(const Arguments& arguments, int64_t entries, int64_t width, Range own) {
  std::fill_n(arguments.output<float>() + own.begin * width, own.size() * width, 0.F);
  for (int64_t entry = 0; entry < entries; ++entry) {
    const int64_t row = arguments.input<int64_t>(1)[entry];
    if (row < own.begin || row >= own.end) continue;
    const Vector factor = splat(arguments.input<float>(0)[entry]);
    const float* term = arguments.input<float>(3) + arguments.input<int64_t>(2)[entry] * width;
    float* sum = arguments.output<float>() + row * width;
    for_chunks(width,
               [=](auto chunk) HWY_ATTR { chunk.store(hn::MulAdd(factor, chunk.load(term), chunk.load(sum)), sum); });
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

HWY_EXPORT(multiply_into_rows);

void check_indices(const int64_t* indices, int64_t count, int64_t limit) {
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= limit) fail("index {} is outside [0, {})", indices[i], limit);
  }
}

std::unique_ptr<Kernel> make_sparse_product(const Signature& signature, int threads) {
  const int64_t entries = signature.inputs[0].shape[0];
  const int64_t depth = signature.inputs[3].shape[0];
  const int64_t height = signature.outputs[0].shape[0];
  const int64_t width = signature.outputs[0].shape[1];
  const int parts = parts_for(static_cast<double>(entries + height) * static_cast<double>(width), threads);
  return kernel_from("sparse_product", [=](const Arguments& arguments) {
    check_indices(arguments.input<int64_t>(1), entries, height);
    check_indices(arguments.input<int64_t>(2), entries, depth);
    for_shares(height, parts,
               [&](Range own) { HWY_DYNAMIC_DISPATCH(multiply_into_rows)(arguments, entries, width, own); });
  });
}

std::unique_ptr<Kernel> make_put_rows(const Signature& signature, int /*threads*/) {
  const Layout& table = signature.inputs[0];
  const int64_t height = table.shape[0];
  const int64_t count = signature.inputs[1].shape[0];
  const size_t row_bytes = static_cast<size_t>(table.shape[1]) * size_of(table.dtype);
  return kernel_from("put_rows", [=](const Arguments& arguments) {
    const auto* indices = arguments.input<int64_t>(1);
    check_indices(indices, count, height);
    std::byte* result = arguments.outputs[0];
    if (result != arguments.inputs[0]) std::memcpy(result, arguments.inputs[0], height * row_bytes);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(result + indices[i] * row_bytes, arguments.inputs[2] + i * row_bytes, row_bytes);
    }
  });
}

const bool registered = add_kernels({
    {"sparse_product", make_sparse_product, gives_float32},
    {"put_rows", make_put_rows},
});

}  // namespace
}  // namespace weft::cpu
#endif
