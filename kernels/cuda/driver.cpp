#include "weft/kernels/cuda/driver.h"

#include <mutex>
#include <optional>
#include <string>

#include "weft/kernels/cuda/faults.h"
#include "weft/kernels/cuda/program.h"
#include "weft/kernels/cuda/staging.h"
#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

class GpuEvent final : public Event {
 public:
  explicit GpuEvent(Gpu& gpu) : gpu_(gpu), mark_(gpu.part<Faults>().mark()), event_(record_event(gpu.stream())) {}

  CUevent handle() const { return event_.get(); }

  void wait() override {
    const std::lock_guard lock(mutex_);
    if (!is_done_) {
      const Gpu::Scope scope(gpu_);
      check(cuEventSynchronize(handle()), "finish the work on the GPU");
      fault_ = gpu_.part<Faults>().find(mark_);
      is_done_ = true;
    }
    if (fault_) throw Error(*fault_);
  }

 private:
  Gpu& gpu_;
  Faults::Mark mark_;
  OwnedEvent event_;
  std::mutex mutex_;
  bool is_done_ = false;
  std::optional<std::string> fault_;
};

}  // namespace

GpuDriver::GpuDriver(Gpu& gpu) : gpu_(gpu), upload_stream_(Gpu::make_stream()), download_stream_(Gpu::make_stream()) {}

void GpuDriver::copy(std::byte* target, Device target_device, const std::byte* source, Device source_device,
                     size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu_);
  if (target_device.is_cpu()) {
    download(target, source, bytes);
  } else if (source_device.is_cpu()) {
    gpu_.part<Staging>().upload(target, source, bytes, gpu_.stream());
  } else {
    check(cuMemcpyDtoDAsync(device_address(target), device_address(source), bytes, gpu_.stream()), "copy on the GPU");
  }
}

void GpuDriver::upload(std::byte* target, Device /*target_device*/, const std::byte* source, size_t bytes,
                       const Event& last_use) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu_);
  wait_in_stream(upload_stream_, dynamic_cast<const GpuEvent&>(last_use).handle());
  gpu_.part<Staging>().upload(target, source, bytes, upload_stream_);
  wait_in_stream(gpu_.stream(), record_event(upload_stream_).get());
}

// Its own stream keeps it from waiting for work that other threads queue meanwhile.
void GpuDriver::download(std::byte* target, const std::byte* source, size_t bytes) {
  GpuEvent(gpu_).wait();
  check(cuMemcpyDtoHAsync(target, device_address(source), bytes, download_stream_), "copy from the GPU");
  check(cuStreamSynchronize(download_stream_), "copy from the GPU");
}

void GpuDriver::fill(std::byte* target, DType dtype, int64_t count, const Fill& fill) {
  if (count == 0) return;
  const Gpu::Scope scope(gpu_);
  const std::lock_guard lock(gpu_.mutex());
  const Program program(gpu_, Source("fill").type("T", dtype));
  const Words words = {target, count, static_cast<int64_t>(fill.kind), fill.offset, fill.scale, fill.seed};
  program.launch(grid_for(count), words, gpu_.stream());
}

std::shared_ptr<Event> GpuDriver::record() {
  const Gpu::Scope scope(gpu_);
  return std::make_shared<GpuEvent>(gpu_);
}

}  // namespace weft::cuda
