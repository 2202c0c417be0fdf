#pragma once

// Internal: one executor's memory and kernels for one plan.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "weft/runtime/binding.h"
#include "weft/runtime/invariants.h"
#include "weft/runtime/launch_queue.h"
#include "weft/runtime/plan.h"
#include "weft/tensor/storage.h"

namespace weft {

// Memory that grows to the largest size asked of it.
class GrowingBlock {
 public:
  // The contents are lost when it grows.
  std::byte* reserve(size_t bytes, LaunchQueue& queue);
  size_t capacity() const { return capacity_; }

 private:
  std::shared_ptr<Storage> storage_;
  size_t capacity_ = 0;
};

class Frame {
 public:
  // The plan of a body has no invariants.
  Frame(const Plan& plan, LaunchQueue& queue, SharedInvariants* shared = nullptr);

  // Queues one run, and adds to `bindings` the sizes that data decides. Only a body is given `outputs`.
  void run(Bindings& bindings, std::span<const Address> inputs, std::span<const Address> outputs = {});

  // What a run of a plan with one segment besides the invariants would need, and making room for so much now.
  size_t arena_bytes(const Bindings& bindings) { return bound(1, bindings)->arena_bytes; }
  void reserve_arena(size_t bytes) { arena_.reserve(bytes, queue_); }

  // Has each later run ask where to write an output, once its size is known. Those that only weights decide stay here.
  using PlaceOutput = std::function<std::byte*(size_t output, size_t bytes)>;
  void place_outputs(PlaceOutput place);

  const std::byte* output(size_t index) const { return addresses_[plan_.outputs[index].buffer].device; }
  // Marks the updated Parameters as busy until `event`, and lets go of all stored values.
  void release_stored(const std::shared_ptr<Event>& event);
  // Without what executors share.
  size_t memory_bytes() const;

 private:
  struct CacheEntry {
    std::shared_ptr<const BoundSegment> segment;
    uint64_t last_use = 0;
  };

  void fetch_stored();
  void fetch_invariants(Bindings& bindings);
  std::shared_ptr<Invariants> allocate_invariants(const Bindings& bindings);
  std::shared_ptr<const BoundSegment> bound(size_t index, const Bindings& bindings);
  std::byte* held_memory(size_t buffer, size_t bytes);
  void bind_range(const Step& range, Bindings& bindings);
  void run_segment(size_t index, Bindings& bindings);

  const Plan& plan_;
  LaunchQueue& queue_;
  std::vector<Address> addresses_;  // Of each buffer.
  std::vector<Address> arguments_;
  GrowingBlock arena_;
  std::map<size_t, GrowingBlock> held_;
  PlaceOutput place_output_;
  std::map<size_t, size_t> placed_outputs_;  // By buffer.
  std::vector<std::shared_ptr<Storage>> stored_;
  std::vector<uint64_t> versions_;  // Of the stored values that the plan only reads.
  SharedInvariants* shared_;
  std::shared_ptr<Invariants> invariants_;
  const Step* first_update_;                         // The first step that writes a Parameter, if any does.
  std::vector<std::map<Shape, CacheEntry>> caches_;  // For each segment, by the values of its symbols.
  uint64_t clock_ = 0;
  std::map<const Step*, std::vector<Frame>> bodies_;
};

}  // namespace weft
