#include "weft/tensor/storage.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace weft {
namespace {

constinit std::atomic<int64_t> allocations = 0;

}  // namespace

// An empty block takes a byte, so that its address is a real one.
Storage::Storage(Device device, size_t bytes)
    : Storage(device, driver_of(device).allocate(std::max<size_t>(bytes, 1))) {
  allocations.fetch_add(1, std::memory_order_relaxed);
}

Storage::Storage(Device device, std::shared_ptr<std::byte> memory) : device_(device), memory_(std::move(memory)) {}

void Storage::set_pending(std::shared_ptr<Event> write) {
  const std::scoped_lock lock(mutex_);
  pending_.swap(write);
}

void Storage::wait() const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Event> write = pending_;
  lock.unlock();
  if (write) write->wait();
}

int64_t Storage::allocation_count() { return allocations.load(std::memory_order_relaxed); }

}  // namespace weft
