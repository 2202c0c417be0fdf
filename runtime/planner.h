#pragma once

// Internal: gives each value of a graph its buffer.

#include <functional>
#include <vector>

#include "weft/runtime/plan.h"
#include "weft/runtime/schedule.h"

namespace weft {

// The plans that a node runs; none unless it is a control operator.
using BodyPlanner = std::function<std::vector<Plan>(const Node&)>;

// `graph` has had its copies inserted and its elementwise nodes fused.
Plan make_plan(const Graph& graph, PlanRole role, const BodyPlanner& plan_bodies);

}  // namespace weft
