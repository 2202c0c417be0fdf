#pragma once

// Internal: what a device does for tensors. The CPU's driver is built in; `kernels/` supplies the others.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "weft/tensor/device.h"
#include "weft/tensor/dtype.h"

namespace weft {

// A point in a device's queue.
class Event {
 public:
  virtual ~Event() = default;
  // Blocks until the work queued before the event is done, and throws that work's error if it had one.
  virtual void wait() = 0;
};

// Numbers for a new tensor. Element i depends on the seed and i alone, on every device.
struct Fill {
  enum class Kind : uint8_t { constant, uniform, normal, truncated_normal };

  Kind kind = Kind::constant;
  // An element is `offset + scale * draw`, in float64. The draw is 0, uniform in [0, 1), standard normal, or standard
  // normal within two deviations.
  double offset = 0;
  double scale = 0;
  uint64_t seed = 0;
};

// Work takes effect in the order of the calls, and may still be running when a call returns.
class Driver {
 public:
  virtual ~Driver() = default;

  // Aligned to 64 bytes at least. Failing to allocate is an error that says how much was asked.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  // Either side is host memory or this device's. Host memory is complete, and free for reuse, on return.
  virtual void copy(std::byte* target, Device target_device, const std::byte* source, Device source_device,
                    size_t bytes) = 0;
  // A copy from the host that may overlap the work queued after `last_use`, none of which may touch the target.
  virtual void upload(std::byte* target, Device target_device, const std::byte* source, size_t bytes,
                      const Event& /*last_use*/) {
    copy(target, target_device, source, Device::cpu(), bytes);
  }
  virtual void fill(std::byte* target, DType dtype, int64_t count, const Fill& fill) = 0;
  // Null if nothing is pending.
  virtual std::shared_ptr<Event> record() = 0;
};

// A device that cannot be used is an error that says why. Drivers live until the process ends.
Driver& driver_of(Device device);

// Sets where `driver_of` finds devices other than the CPU.
void set_driver_source(Driver& (*source)(Device));

}  // namespace weft
