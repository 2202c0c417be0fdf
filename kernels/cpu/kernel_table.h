#pragma once

// Internal: the CPU's kernels. Each file of kernels registers its own.

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "weft/kernels/backend.h"
#include "weft/tensor/text.h"

namespace weft::cpu {

struct KernelEntry {
  std::string_view op;
  std::unique_ptr<Kernel> (*make)(const Signature& signature, int threads) = nullptr;
  // Null if it takes every node of the operator. Otherwise a composite decomposes, and a primitive is left to
  // `reference/`.
  bool (*takes)(const Node& node) = nullptr;
  // Whether that input may be a view with gaps or in another order; null if none may.
  bool (*reads_strided)(size_t input) = nullptr;
};

// For a namespace-scope constant: `const bool registered = add_kernels({...});`.
bool add_kernels(std::initializer_list<KernelEntry> entries);
// Null if there is none that takes the node.
const KernelEntry* find_kernel(const Node& node);

inline bool gives_float32(const Node& node) { return node.types[0].dtype == f32; }
inline bool gives_wide_float(const Node& node) { return gives_float32(node) || node.types[0].dtype == f64; }

// Makes a `Typed<T, Factor>` for a product: T is of its sums, and Factor of its first input.
template <template <class, class> class Typed>
std::unique_ptr<Kernel> by_float_factor_type(const Signature& signature, int threads) {
  const DType factor = signature.inputs[0].dtype;
  if (factor == bf16) return std::make_unique<Typed<float, BFloat16>>(signature, threads);
  if (factor == f32) return std::make_unique<Typed<float, float>>(signature, threads);
  return std::make_unique<Typed<double, double>>(signature, threads);
}

// The same, for a product that also takes int16.
template <template <class, class> class Typed>
std::unique_ptr<Kernel> by_factor_type(const Signature& signature, int threads) {
  if (signature.inputs[0].dtype == i16) return std::make_unique<Typed<int32_t, int16_t>>(signature, threads);
  return by_float_factor_type<Typed>(signature, threads);
}

// Makes a `Typed<float>` or a `Typed<double>`, by the node's result.
template <template <class> class Typed>
std::unique_ptr<Kernel> by_float_type(const Signature& signature, int threads) {
  if (gives_float32(signature.node)) return std::make_unique<Typed<float>>(signature, threads);
  return std::make_unique<Typed<double>>(signature, threads);
}

template <class Factor>
std::string product_name(std::string_view method, std::string_view epilogue = "") {
  if (sizeof(Factor) > 2) return text("{}{}", method, epilogue);
  return text("{} {}{}", dtype_of<Factor>(), method, epilogue);
}

template <class Run>
std::unique_ptr<Kernel> kernel_from(std::string name, Run run, size_t scratch_bytes = 0) {
  struct FunctionKernel final : Kernel {
    FunctionKernel(std::string name, Run run, size_t bytes)
        : label(std::move(name)), body(std::move(run)), bytes(bytes) {}
    std::string name() const override { return label; }
    size_t scratch_bytes() const override { return bytes; }
    void run(const Arguments& arguments) override { body(arguments); }

    std::string label;
    Run body;
    size_t bytes;
  };
  return std::make_unique<FunctionKernel>(std::move(name), std::move(run), scratch_bytes);
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr size_t cache_aligned(size_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace weft::cpu
