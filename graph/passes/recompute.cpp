#include "weft/graph/passes/recompute.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "weft/graph/passes/fuse.h"
#include "weft/graph/primitives.h"
#include "weft/graph/recomputation.h"
#include "weft/graph/rms_primitives.h"

namespace weft {
namespace {

// Time is counted in kernels that do not fuse. A value is worth dropping for so many.
constexpr size_t long_wait = 6;
// A second computation has at most so many nodes, and reads so many full-size values.
constexpr size_t max_repeated_nodes = 12;
constexpr size_t max_sources = 2;
// Values of a fixed size below this are not worth a kernel.
constexpr int64_t least_elements = 1 << 16;

size_t duration_of(const Node& node) { return is_fusible(node) || is_view(node) || node.inputs.empty() ? 0 : 1; }

bool is_large(const Variable& x) {
  int64_t count = 1;
  for (const Dim& dim : x.dims()) {
    if (!dim.known()) return true;
    count *= *dim.known();
  }
  return count >= least_elements;
}

// Whether making `x` takes about as long as copying it.
bool is_cheap(const Variable& x) {
  const Node& node = x.node();
  if (node.is(op::layer_norm) || node.is(op::rms_norm)) return x.index() == 0;
  if (!node.op->scalar) return node.is(op::reshape);
  const ScalarOp kind = *node.op->scalar;
  return info_of(kind).domain != Domain::floats && kind != ScalarOp::remainder && kind != ScalarOp::power;
}

bool has_size_of(const Variable& part, const Variable& whole) {
  return element_count(part.dims()) == element_count(whole.dims());
}

class LateReads {
 public:
  explicit LateReads(const Graph& graph) {
    const Variables roots = graph.roots();
    const NodeList nodes = sorted_nodes(roots);
    size_t time = 0;
    for (const auto& node : nodes) {
      for (const Variable& input : node->inputs) note_read(input, time);
      for (size_t index = 0; index < node->types.size(); ++index) note_read(Variable(node, index), time);
      time += duration_of(*node);
    }
    for (const Variable& root : roots) note_read(root, time);
    const std::unordered_set<Variable> results(roots.begin(), roots.end());
    for (const auto& node : nodes) {
      if (!results.contains(Variable(node))) consider(Variable(node));
    }
  }

  bool drops_any() const { return !dropped_after_.empty(); }

  // Takes each node in order.
  Variables operator()(const std::shared_ptr<const Node>& node, Variables inputs) {
    if (is_cheap(Variable(node))) operands_.emplace(node.get(), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_dropped(node->inputs[i], now_)) inputs[i] = repeat(node->inputs[i]);
    }
    now_ += duration_of(*node);
    return rebuild(node, std::move(inputs));
  }

 private:
  struct Repeat {
    Variable value;
    size_t time = 0;
  };

  void note_read(const Variable& x, size_t time) {
    if (is_large(x)) reads_[x].push_back(time);
  }

  bool is_dropped(const Variable& x, size_t time) const {
    const auto found = dropped_after_.find(x);
    return found != dropped_after_.end() && time > found->second;
  }

  // Whether `x` is in memory at `time` for the sake of its own readers.
  bool is_kept(const Variable& x, size_t time) const {
    return !is_large(x) || (reads_.at(x).back() >= time && !is_dropped(x, time));
  }

  // Drops `x` during its one long wait, if it can be made again for its last reader.
  void consider(const Variable& x) {
    if (!is_cheap(x) || !is_large(x)) return;
    const std::vector<size_t>& reads = reads_.at(x);
    const auto wait = std::ranges::adjacent_find(reads, [](size_t a, size_t b) { return b - a >= long_wait; });
    if (wait == reads.end() || reads.back() - wait[1] >= long_wait) return;
    size_t nodes = 0;
    std::unordered_set<Variable> sources;
    if (can_repeat(x, wait[1], nodes, sources) && !sources.empty()) dropped_after_[x] = *wait;
  }

  // This and `repeat` recurse no deeper than `max_repeated_nodes`.
  bool can_repeat(const Variable& x, size_t time, size_t& nodes, std::unordered_set<Variable>& sources) const {
    if (!is_cheap(x) || ++nodes > max_repeated_nodes) return false;
    return std::ranges::all_of(x.node().inputs, [&](const Variable& input) {
      if (!has_size_of(input, x)) return is_kept(input, time) || input.rank() < x.rank();
      // What is made of weights does not grow with the batch, and would cost a pass over them.
      if (input.node().slot) return false;
      if (!is_kept(input, time)) return can_repeat(input, time, nodes, sources);
      sources.insert(input);
      return sources.size() <= max_sources;
    });
  }

  Variable repeat(const Variable& x) {
    if (const auto made = repeats_.find(x); made != repeats_.end() && now_ - made->second.time < long_wait) {
      return made->second.value;
    }
    Variables inputs = operands_.at(&x.node());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Variable& input = x.node().inputs[i];
      if (!has_size_of(input, x)) continue;
      const bool is_read = is_kept(input, now_) || !can_repeat_alone(input, now_);
      inputs[i] = is_read ? apply(op::recall, {inputs[i]}) : repeat(input);
    }
    return (repeats_[x] = {rebuild(x.shared_node(), inputs)[0], now_}).value;
  }

  bool can_repeat_alone(const Variable& x, size_t time) const {
    size_t nodes = 0;
    std::unordered_set<Variable> sources;
    return can_repeat(x, time, nodes, sources);
  }

  size_t now_ = 0;
  std::unordered_map<Variable, std::vector<size_t>> reads_;  // In order, after the time of its making.
  std::unordered_map<Variable, size_t> dropped_after_;
  std::unordered_map<const Node*, Variables> operands_;  // In the new graph.
  std::unordered_map<Variable, Repeat> repeats_;
};

// One full-size operand, which is in memory anyway.
bool is_worth_repeating(const Node& node) {
  const std::optional<ScalarOp> kind = node.op->scalar;
  if (kind != ScalarOp::add && kind != ScalarOp::subtract && kind != ScalarOp::multiply) return false;
  const auto is_full = [&](const Variable& input) { return input.dims() == node.types[0].dims; };
  if (std::ranges::count_if(node.inputs, is_full) != 1) return false;
  const Node& source = std::ranges::find_if(node.inputs, is_full)->node();
  return !source.op->scalar || source.is(op::recall);
}

// A `recall` takes no memory as long as each reader has its own, in its own kernel.
Variable own_recall(Variable x, const Node& reader) {
  if (!x.node().is(op::recall)) return x;
  const bool shares_loop = reader.is(op::reduce) || (reader.op->scalar && reader.types[0].dims == x.dims());
  while (x.node().is(op::recall)) x = Variable(x.node().inputs[0]);
  return shares_loop ? apply(op::recall, {x}) : x;
}

Variables with_own_recalls(const std::shared_ptr<const Node>& node, Variables inputs) {
  for (Variable& input : inputs) input = own_recall(input, *node);
  return rebuild(node, inputs);
}

Graph repeat_for_each_reader(const Graph& graph) {
  const Variables roots = graph.roots();
  std::unordered_set<Variable> stored(roots.begin(), roots.end());
  for (const auto& node : sorted_nodes(roots)) {
    for (const Variable& input : node->inputs) {
      if (!is_fusible(*node) || (node->op->scalar && input.dims() != node->types[0].dims)) stored.insert(input);
    }
  }
  return rewrite(graph, [&](const auto& node, const Variables& inputs) {
    Variables own = inputs;
    for (size_t i = 0; i < own.size(); ++i) {
      if (i > 0 && inputs[i] == inputs[i - 1]) {
        own[i] = own[i - 1];
      } else if (!stored.contains(node->inputs[i]) && is_worth_repeating(inputs[i].node())) {
        own[i] = with_own_recalls(inputs[i].shared_node(), inputs[i].node().inputs)[0];
      }
    }
    return with_own_recalls(node, own);
  });
}

}  // namespace

Graph recompute(const Graph& graph) {
  LateReads late_reads(graph);
  return repeat_for_each_reader(late_reads.drops_any() ? rewrite(graph, std::ref(late_reads)) : graph);
}

}  // namespace weft
