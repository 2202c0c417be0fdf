#include "weft/runtime/schedule.h"

#include <algorithm>
#include <unordered_set>

#include "weft/graph/control_primitives.h"
#include "weft/graph/passes/region_builder.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/graph/sparse_primitives.h"

namespace weft {
namespace {

bool has_kernel(const std::shared_ptr<const Node>& node) {
  return Variable(node).kind() == Variable::Kind::output && !is_view(*node) && !node->is(op::concat);
}

bool can_overwrite_input(const Node& node) { return node.is(op::fused) || node.is(op::put_rows); }

// A user's kernel may throw for any reason. In Weft's own, only indices, lengths, conditions and the count that a sort
// keeps can be wrong in a way that shows in the run.
bool can_fail(const Node& node) {
  if (node.op->custom != nullptr || node.is(op::argsort)) return true;
  return !node.is(op::fused) && !node.is(op::put_rows) &&
         std::ranges::any_of(node.inputs, [](const Variable& input) { return !is_floating(input.dtype()); });
}

bool has_fixed_size(const Variable& variable) { return element_count(variable.dims()).known().has_value(); }

}  // namespace

Schedule::Schedule(const Graph& graph, PlanRole role) : nodes_(sorted_nodes(graph.roots())) {
  std::ranges::copy_if(nodes_, std::back_inserter(kernels_), has_kernel);
  trace_views();
  defer_updates(graph);
  if (role == PlanRole::program) advance_invariants(graph);
  write_updates(graph);
}

View Schedule::view_of(const Variable& variable) const {
  const auto found = views_.find(variable);
  View view = found == views_.end() ? View::whole(variable) : found->second;
  if (const auto state = states_.find(view.base); state != states_.end()) view.base = state->second;
  return view;
}

bool Schedule::reads_in_step(const Node& node, const Variable& base) const {
  return std::ranges::all_of(node.inputs, [&](const Variable& input) {
    const View view = view_of(input);
    if (view.base != base) return true;
    if (node.is(op::put_rows)) return view.is_whole() && &input == node.inputs.data();
    return node.is(op::fused) && view.is_whole() && element_count(view.dims) == element_count(node.attributes.dims());
  });
}

void Schedule::trace_views() {
  for (const auto& node : nodes_) {
    if (is_view(*node)) views_.emplace(Variable(node), view_of(node->inputs[0]).through(*node).value());
    if (!node->is(op::concat)) continue;
    const int64_t axis = node->attributes.integer("axis");
    View view = View::whole(Variable(node));
    for (const Variable& part : node->inputs) {
      view.dims = part.dims();
      views_.emplace(part, view);
      view.offset = view.offset + view.strides[axis] * part.dim(axis);
    }
  }
}

// An update that nothing reads goes last, after every reader of the old value.
void Schedule::defer_updates(const Graph& graph) {
  std::unordered_set<const Node*> deferred;
  for (const Update& update : graph.updates) deferred.insert(&view_of(update.next).base.node());
  for (const auto& node : kernels_) {
    for (const Variable& input : node->inputs) deferred.erase(&view_of(input).base.node());
  }
  for (const auto& node : nodes_) {
    if (!node->is(op::concat)) continue;
    for (const Variable& part : node->inputs) deferred.erase(&part.node());
  }
  std::ranges::stable_partition(
      kernels_, [&](const auto& node) { return !can_overwrite_input(*node) || !deferred.contains(node.get()); });
}

void Schedule::advance_invariants(const Graph& graph) {
  std::unordered_set<Variable> changing;
  for (const Update& update : graph.updates) changing.insert({update.state, view_of(update.next).base});
  std::unordered_set<const Node*> invariant;
  const auto is_invariant_input = [&](const Variable& input) {
    const View view = view_of(input);
    const bool is_stored = view.base.node().slot && !changing.contains(view.base);
    return has_fixed_size(input) && view.offset.known() && (is_stored || invariant.contains(&view.base.node()));
  };
  const auto is_own_output = [&](const Variable& output) {
    return view_of(output).base == output && !changing.contains(output);
  };
  for (const auto& node : kernels_) {
    const Variables outputs = outputs_of(node);
    const bool has_body = node->attributes.has("body") || node->is(op::cond);
    if (!has_body && symbols_in(node->attributes).empty() && std::ranges::all_of(node->inputs, is_invariant_input) &&
        std::ranges::all_of(outputs, is_own_output)) {
      invariant.insert(node.get());
    }
  }
  std::ranges::stable_partition(kernels_, [&](const auto& node) { return invariant.contains(node.get()); });
  invariant_count_ = invariant.size();
}

// A next value goes straight into its state if nothing later reads the old one, and nothing later can fail and leave
// the state half updated. Otherwise it is copied there at the end.
void Schedule::write_updates(const Graph& graph) {
  std::unordered_map<Variable, size_t> last_reads;
  std::unordered_map<const Node*, size_t> positions;
  size_t safe_from = 0;
  for (size_t position = 0; position < kernels_.size(); ++position) {
    positions[kernels_[position].get()] = position;
    for (const Variable& input : kernels_[position]->inputs) last_reads[view_of(input).base] = position;
    if (can_fail(*kernels_[position])) safe_from = position + 1;
  }
  std::unordered_map<Variable, Variable> states;
  for (const auto& [state, next] : graph.updates) {
    Variable written = view_of(next).base;
    const Node& writer = written.node();
    const auto position = positions.find(&writer);
    const auto is_state = [&](const Variable& input) { return view_of(input).base == state; };
    const bool is_reduced = writer.is(op::fused) && written.dims() != writer.attributes.dims();
    if (position == positions.end() || position->second < std::max(safe_from, last_reads[state]) ||
        !reads_in_step(writer, state) || (is_reduced && std::ranges::any_of(writer.inputs, is_state))) {
      written = fused_copy(next);
      kernels_.push_back(written.shared_node());
    }
    states.emplace(written, state);
  }
  states_ = std::move(states);
}

}  // namespace weft
