#pragma once

// Internal: running a step, launch by launch at first and as a CUDA graph once it repeats.

#include <memory>

#include "weft/kernels/cuda/kernel.h"

namespace weft::cuda {

struct KernelEntry {
  const Op* op = nullptr;
  WorkPointer (*make)(const Request& request) = nullptr;
  bool reads_strided = false;
  bool checks_indices = false;  // Whether it uses `Request::index_check`.
};

// Null if the operator has no kernel.
const KernelEntry* find_kernel(const Op& op);

std::unique_ptr<Context> make_context(Gpu& gpu, const ContextOptions& options);

}  // namespace weft::cuda
