#pragma once

// Internal: the order of a graph's kernels, and which of them write state in place.

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "weft/graph/passes/graph.h"
#include "weft/graph/passes/views.h"

namespace weft {

// A whole program keeps its outputs and skips what has not changed. A body is handed memory for its outputs.
enum class PlanRole : uint8_t { program, body };

class Schedule {
 public:
  // `graph` has had its copies inserted and its elementwise nodes fused.
  Schedule(const Graph& graph, PlanRole role);

  const NodeList& nodes() const { return nodes_; }
  // The nodes that have kernels, in running order. The first `invariant_count()` need nothing but stored values.
  const NodeList& kernels() const { return kernels_; }
  size_t invariant_count() const { return invariant_count_; }

  // A part of a `concat` is a view of the result, and the next value of a state is a view of the state.
  View view_of(const Variable& variable) const;

  // Whether `node` reads `base` only at the position that it is writing, so that it may overwrite it.
  bool reads_in_step(const Node& node, const Variable& base) const;

 private:
  void trace_views();
  void defer_updates(const Graph& graph);
  void advance_invariants(const Graph& graph);
  void write_updates(const Graph& graph);

  NodeList nodes_;
  NodeList kernels_;
  size_t invariant_count_ = 0;
  std::unordered_map<Variable, View> views_;
  std::unordered_map<Variable, Variable> states_;  // By the computed value that is written there.
};

}  // namespace weft
