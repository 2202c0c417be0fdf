#pragma once

// Internal: how scan, cond and while_loop become plans, and how those run.

#include <span>
#include <vector>

#include "weft/runtime/frame.h"

namespace weft {

// The graphs that a control node runs; none for any other node.
std::vector<Graph> bodies_of(const Node& node);

struct ControlCall {
  const BoundStep& step;
  std::span<const Address> arguments;  // The inputs, then the outputs.
  std::vector<Frame>& bodies;          // In the order of `bodies_of`. A scan adds more.
  const Bindings& bindings;
  LaunchQueue& queue;
};

void run_control(const ControlCall& call);

}  // namespace weft
