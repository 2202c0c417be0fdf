#pragma once

// An operand of a library call, as its descriptor has it.

#include <vector>

#include "weft/tensor/tensor.h"
#include "weft/tests/cuda/double/machine.h"

namespace cuda_double {

struct Array {
  weft::Layout layout;
  const void* first = nullptr;

  weft::Tensor view() const { return weft::Tensor::wrap(first, layout, weft::Device::cpu(), false); }

  Range range() const {
    int64_t last = 0;
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) last += (layout.shape[axis] - 1) * layout.strides[axis];
    return {first, static_cast<size_t>(last + 1) * size_of(layout.dtype)};
  }

  // In row-major order. TF32 keeps 10 bits of the mantissa.
  std::vector<double> read(bool as_tf32 = false) const {
    const weft::Tensor copy = view().clone();
    if (as_tf32 && layout.dtype == weft::f32) {
      auto* bits = reinterpret_cast<uint32_t*>(copy.mutable_bytes());
      for (int64_t i = 0; i < copy.size(); ++i) bits[i] &= 0xFFFFE000U;
    }
    return copy.cast(weft::f64).to_vector<double>();
  }

  void write(const std::vector<double>& values) const {
    view().copy_from(weft::Tensor::from(layout.shape, values).cast(layout.dtype));
  }
};

inline bool is_aligned(const void* address, size_t alignment) {
  return reinterpret_cast<size_t>(address) % alignment == 0;
}

// Submits a library's computation, which spoils its workspace.
inline void submit_call(CUstream stream, const std::vector<Array>& operands, void* workspace, size_t workspace_bytes,
                        const std::function<void()>& compute) {
  if (is_rehearsal()) return;
  Task task{{}, [=] {
              std::fill_n(static_cast<std::byte*>(workspace), workspace_bytes, std::byte{0xFF});
              compute();
            }};
  for (const Array& operand : operands) task.memory.push_back(operand.range());
  if (workspace_bytes > 0) {
    require(is_aligned(workspace, 256), "the workspace is not aligned to 256 bytes");
    task.memory.push_back({workspace, workspace_bytes});
  }
  submit(stream, std::move(task));
}

}  // namespace cuda_double
