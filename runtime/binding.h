#pragma once

// Internal: a segment of a plan for one set of sizes.

#include <cstddef>
#include <memory>
#include <vector>

#include "weft/kernels/backend.h"
#include "weft/runtime/plan.h"

namespace weft {

struct BoundStep {
  const Step* step = nullptr;
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  std::vector<ptrdiff_t> offsets;  // In bytes, into the buffer of each input and then of each output.
  std::unique_ptr<Kernel> kernel;  // Null for a control operator, and where every output is empty.
};

struct BoundSegment {
  std::vector<BoundStep> steps;
  // For each of the segment's buffers: its offset if it is in the arena, or its size if it is held.
  std::vector<size_t> extents;
  size_t scratch_offset = 0;
  size_t arena_bytes = 0;
};

// Evaluates the sizes, places the buffers and fetches the kernels. A size that cannot be is an error naming its node.
BoundSegment bind(const Plan& plan, const Segment& segment, const Bindings& bindings, Context& context);

}  // namespace weft
