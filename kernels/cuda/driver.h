#pragma once

// Internal: tensors on a GPU.

#include "weft/kernels/cuda/gpu.h"
#include "weft/tensor/driver.h"

namespace weft::cuda {

class GpuDriver final : public Driver {
 public:
  explicit GpuDriver(Gpu& gpu);

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return gpu_.allocate(bytes); }
  void copy(std::byte* target, Device target_device, const std::byte* source, Device source_device,
            size_t bytes) override;
  void upload(std::byte* target, Device target_device, const std::byte* source, size_t bytes,
              const Event& last_use) override;
  void fill(std::byte* target, DType dtype, int64_t count, const Fill& fill) override;
  std::shared_ptr<Event> record() override;

 private:
  void download(std::byte* target, const std::byte* source, size_t bytes);

  Gpu& gpu_;
  CUstream upload_stream_;
  CUstream download_stream_;
};

}  // namespace weft::cuda
