#pragma once

// Internal: the passes, in their order.

#include "weft/runtime/plan.h"
#include "weft/runtime/program.h"

namespace weft {

// Every input of `graph` is listed, the random key and the offsets of sequences among them.
Plan compile(const Graph& graph, const CompileOptions& options);

}  // namespace weft
