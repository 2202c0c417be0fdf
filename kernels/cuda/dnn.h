#pragma once

// Internal: convolutions through cuDNN's graph API.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "weft/graph/attributes.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/tensor/shape.h"

namespace weft::cuda {

// All three tensors are dense and channels-last: the weight is [out, window..., in / groups].
struct Convolution {
  // Which tensor is computed from the other two. As in device/direct_conv.cuh.
  enum class Result : uint8_t { y, x, weight };

  Result result = Result::y;
  DType dtype = f32;
  Shape x;
  Shape weight;
  Shape y;
  Integers strides;
  Integers dilations;
  Integers pads;  // On both sides.
  bool allows_tf32 = false;
  bool is_deterministic = false;

  auto operator<=>(const Convolution&) const = default;
};

struct ConvolutionAddresses {
  std::byte* x = nullptr;
  std::byte* weight = nullptr;
  std::byte* y = nullptr;
  std::byte* workspace = nullptr;
};

class DnnPlan {
 public:
  static constexpr size_t alignment = 16;  // That it needs of every address.

  // Null if cuDNN has no suitable engine.
  static std::shared_ptr<DnnPlan> find(Gpu& gpu, const Convolution& convolution);

  virtual ~DnnPlan() = default;
  virtual int64_t engine() const = 0;
  virtual size_t workspace_bytes() const = 0;
  virtual void launch(const ConvolutionAddresses& addresses, CUstream stream) = 0;
};

}  // namespace weft::cuda
