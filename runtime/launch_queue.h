#pragma once

// Internal: gathers launches, so that a backend sees as much of a run at once as it can.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "weft/kernels/backend.h"
#include "weft/runtime/binding.h"
#include "weft/runtime/executor.h"
#include "weft/tensor/driver.h"

namespace weft {

// Memory on the device and, if it came from there, the same bytes on the host.
struct Address {
  std::byte* device = nullptr;
  const std::byte* host = nullptr;
};

class LaunchQueue {
 public:
  LaunchQueue(Device device, const ContextOptions& options);

  Device device() const { return device_; }
  Context& context() const { return *context_; }
  const ContextOptions& options() const { return options_; }

  // From now on `heed_stop` and `flush` throw Cancelled once a stop is requested.
  void stop_on(std::stop_token stop) { stop_ = std::move(stop); }
  void heed_stop() const {
    if (stop_.stop_requested()) throw Cancelled();
  }
  // The last chance to stop: all that is added after it will run.
  void commit();

  // `addresses` are those of the step's inputs and then its outputs.
  void add(const BoundStep& step, const Bindings& bindings, std::span<const Address> addresses, std::byte* scratch);
  // Holds memory or kernels that queued launches may use.
  void keep(std::shared_ptr<const void> resource) { kept_.push_back(std::move(resource)); }
  void flush();
  // Drops what is queued.
  void clear();

  // A lane is a queue of its own for one of the CPU's threads, whose kernels use no other.
  size_t max_lanes() const { return device_.is_cpu() ? static_cast<size_t>(options_.threads) : 1; }
  LaunchQueue& lane(size_t index);
  // After the launches so far, has so many threads each call `fill` and run what that adds to its lane.
  void run_lanes(size_t count, const std::function<void(size_t lane)>& fill);

  // Copies to the host what the launches so far leave at `source`.
  void read(void* target, const Address& source, size_t bytes);

  void set_profiling(bool on);
  const std::vector<KernelProfile>& profile() const { return profile_; }

 private:
  void time(const BoundStep& step, const Bindings& bindings);
  void wait() const;
  void add_profile_of(const LaunchQueue& lane, size_t lanes);

  Device device_;
  ContextOptions options_;
  Driver& driver_;
  std::unique_ptr<Context> context_;
  std::vector<std::unique_ptr<LaunchQueue>> lanes_;
  std::stop_token stop_;
  std::vector<Launch> launches_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<const void>> kept_;
  bool is_profiling_ = false;
  std::vector<KernelProfile> profile_;
  std::map<const Step*, size_t> profile_rows_;
};

}  // namespace weft
