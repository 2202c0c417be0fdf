#pragma once

// Internal: a block of memory that tensors share.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "weft/tensor/device.h"
#include "weft/tensor/driver.h"

namespace weft {

class Storage {
 public:
  Storage(Device device, size_t bytes);
  // Over memory that is already there; `memory` keeps its owner alive, if it has one.
  Storage(Device device, std::shared_ptr<std::byte> memory);

  Device device() const { return device_; }
  // Does not wait for pending writes.
  std::byte* address() const { return memory_.get(); }

  void set_pending(std::shared_ptr<Event> write);
  void wait() const;

  // How many blocks the process has allocated so far.
  static int64_t allocation_count();

 private:
  Device device_;
  std::shared_ptr<std::byte> memory_;
  mutable std::mutex mutex_;
  std::shared_ptr<Event> pending_;
};

}  // namespace weft
