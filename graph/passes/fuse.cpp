#include "weft/graph/passes/fuse.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "weft/graph/control_primitives.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/passes/region_builder.h"
#include "weft/graph/primitives.h"
#include "weft/graph/recomputation.h"

namespace weft {
namespace {

// The positions that a node's loop visits.
const Dims& loop_dims(const Node& node) { return node.is(op::reduce) ? node.inputs[0].dims() : node.types[0].dims; }

bool can_share_loop(const Node& producer, const Node& consumer) {
  return producer.op->scalar && is_fusible(consumer) && !consumer.is(op::recall) &&
         loop_dims(producer) == loop_dims(consumer);
}

// A region reduces 16-bit floats in float32 by itself, and so saves the kernel that would round the result.
Graph without_casts_around_reductions(const Graph& graph) {
  const auto uses = count_uses(graph);
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (node->op->scalar != ScalarOp::cast || uses.at(node->inputs[0]) != 1) return std::nullopt;
    const Node& reduction = inputs[0].node();
    const DType dtype = node->types[0].dtype;
    if (!reduction.is(op::reduce) || inputs[0].dtype() != arithmetic_type(dtype)) return std::nullopt;
    const Node& widening = reduction.inputs[0].node();
    if (widening.op->scalar != ScalarOp::cast || widening.inputs[0].dtype() != dtype) return std::nullopt;
    return make_node(op::reduce, widening.inputs, reduction.attributes, reduction.name);
  });
}

// Splits the nodes, known by their place in topological order, into groups with no cycle among them.
class Fusion {
 public:
  Fusion(const Graph& graph, size_t max_nodes)
      : roots_(graph.roots()), nodes_(sorted_nodes(roots_)), max_nodes_(max_nodes), groups_(nodes_.size()) {
    for (size_t n = 0; n < nodes_.size(); ++n) {
      places_[nodes_[n].get()] = n;
      leaders_.push_back(n);
      groups_[n].members = {n};
      if (nodes_[n]->is(op::reduce)) groups_[n].reduced_axes = nodes_[n]->attributes.integers("axes");
    }
    link_nodes();
    for (const Update& update : graph.updates) {
      if (update.state.kind() == Variable::Kind::parameter) updates_.insert(place_of(update.next));
    }
    absorb_producers();
    join_producers();
    join_ends();
  }

  // Rebuilds the graph group by group, as close to the original order as the groups allow.
  Variables emit() {
    std::vector<size_t> waiting(nodes_.size());
    for (size_t n = 0; n < nodes_.size(); ++n) {
      for (const size_t consumer : consumers_[n])
        waiting[leaders_[consumer]] += leaders_[consumer] != leaders_[n] ? 1 : 0;
    }
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (leaders_[n] == n && waiting[n] == 0) ready.push(n);
    }
    const std::unordered_set<Variable> roots(roots_.begin(), roots_.end());
    while (!ready.empty()) {
      const size_t leader = ready.top();
      ready.pop();
      emit_group(leader, roots);
      for (const size_t member : groups_[leader].members) {
        for (const size_t consumer : consumers_[member]) {
          if (leaders_[consumer] != leader && --waiting[leaders_[consumer]] == 0) ready.push(leaders_[consumer]);
        }
      }
    }
    return images_of(roots_);
  }

 private:
  struct Group {
    std::vector<size_t> members;
    std::optional<Integers> reduced_axes;
    size_t level = 0;  // Grows along every edge between groups.
  };

  size_t place_of(const Variable& variable) const { return places_.at(&variable.node()); }

  // A node depends on its inputs, and on each `range` that gives it a size. The parts of a `concat` are written in
  // place, so they need the sizes of the whole.
  void link_nodes() {
    producers_.resize(nodes_.size());
    consumers_.resize(nodes_.size());
    std::unordered_map<std::string, size_t> ranges;
    const auto link = [&](size_t producer, size_t consumer) {
      producers_[consumer].push_back(producer);
      consumers_[producer].push_back(consumer);
    };
    const auto link_sizes = [&](const std::vector<std::string>& symbols, size_t consumer) {
      for (const std::string& symbol : symbols) {
        if (const auto range = ranges.find(symbol); range != ranges.end()) link(range->second, consumer);
      }
    };
    for (size_t n = 0; n < nodes_.size(); ++n) {
      const Node& node = *nodes_[n];
      for (const Variable& input : node.inputs) link(place_of(input), n);
      link_sizes(symbols_in(node.attributes), n);
      if (node.is(op::range)) ranges.emplace(to_string(node.attributes.dims()[0]), n);
      if (!node.is(op::concat)) continue;
      const std::vector<std::string> symbols = symbols_in({{"dims", node.types[0].dims}});
      for (const Variable& part : node.inputs) link_sizes(symbols, place_of(part));
    }
  }

  bool is_read_outside(size_t member) const {
    return std::ranges::any_of(consumers_[member],
                               [&](size_t consumer) { return leaders_[consumer] != leaders_[member]; });
  }

  bool is_end(size_t leader) const {
    return std::ranges::none_of(groups_[leader].members, [&](size_t member) { return is_read_outside(member); });
  }

  // Moves the groups into the first, unless they would be too many nodes or reduce over different axes.
  bool merge(const std::vector<size_t>& leaders) {
    size_t size = 0;
    std::optional<Integers> axes;
    for (const size_t leader : leaders) {
      const Group& group = groups_[leader];
      size += group.members.size();
      if (size > max_nodes_ || (axes && group.reduced_axes && axes != group.reduced_axes)) return false;
      if (!axes) axes = group.reduced_axes;
    }
    Group& target = groups_[leaders[0]];
    target.reduced_axes = axes;
    for (size_t i = 1; i < leaders.size(); ++i) {
      for (const size_t member : std::exchange(groups_[leaders[i]].members, {})) {
        leaders_[member] = leaders[0];
        target.members.push_back(member);
      }
    }
    return true;
  }

  // A node that only one group reads belongs in it, and is then never stored.
  void absorb_producers() {
    for (size_t n = nodes_.size(); n-- > 0;) {
      if (consumers_[n].empty()) continue;
      const size_t leader = leaders_[consumers_[n][0]];
      const auto is_there = [&](size_t consumer) {
        return leaders_[consumer] == leader && can_share_loop(*nodes_[n], *nodes_[consumer]);
      };
      if (std::ranges::all_of(consumers_[n], is_there)) merge({leader, n});
    }
  }

  // A group joins its latest producers, if it can share a loop with them all, and so reads their results for free.
  void join_producers() {
    for (size_t leader = 0; leader < nodes_.size(); ++leader) {
      if (leaders_[leader] != leader) continue;
      size_t level = 0;
      std::vector<size_t> latest;
      // A Parameter's update that nothing reads stays apart, so that it can be written in place at the end of the run.
      const bool is_update = updates_.contains(leader) && consumers_[leader].empty();
      bool can_join = false;
      for (const size_t member : groups_[leader].members) {
        for (const size_t source : producers_[member]) {
          const size_t producer = leaders_[source];
          if (producer == leader || groups_[producer].level < level) continue;
          if (latest.empty() || groups_[producer].level > level) {
            level = groups_[producer].level;
            latest.clear();
            can_join = !is_update;
          }
          can_join = can_join && can_share_loop(*nodes_[source], *nodes_[member]);
          if (std::ranges::find(latest, producer) == latest.end()) latest.push_back(producer);
        }
      }
      latest.push_back(leader);
      if (!can_join || !merge(latest)) groups_[leader].level = level + 1;
    }
  }

  // Groups that nothing reads cannot be on a cycle, so those with the same loop can share a kernel.
  void join_ends() {
    std::unordered_map<std::string, size_t> open;
    for (size_t leader = 0; leader < nodes_.size(); ++leader) {
      if (leaders_[leader] != leader || !is_fusible(*nodes_[leader]) || !is_end(leader)) continue;
      const auto [entry, is_first] = open.emplace(to_string(Type{f32, loop_dims(*nodes_[leader])}), leader);
      if (!is_first) merge({leader, std::exchange(entry->second, leader)});
    }
  }

  Variables images_of(Variables variables) const {
    for (Variable& variable : variables) variable = images_.at(variable);
    return variables;
  }

  void emit_group(size_t leader, const std::unordered_set<Variable>& roots) {
    const auto& node = nodes_[leader];
    const CallSite site(node->origin);
    Variables results;
    Variables images;
    if (is_fusible(*node)) {
      RegionBuilder builder;
      std::ranges::sort(groups_[leader].members);
      for (const size_t member : groups_[leader].members) {
        const Variable result(nodes_[member]);
        builder.add(result);
        if (is_read_outside(member) || roots.contains(result)) results.push_back(result);
      }
      images = builder.build(results, images_of(builder.inputs()));
    } else {
      results = outputs_of(node);
      images = rebuild(node, images_of(node->inputs));
    }
    for (size_t i = 0; i < results.size(); ++i) images_.emplace(results[i], images[i]);
  }

  Variables roots_;
  NodeList nodes_;
  size_t max_nodes_;
  std::vector<Group> groups_;  // At the place of each leader.
  std::vector<size_t> leaders_;
  std::vector<std::vector<size_t>> producers_;
  std::vector<std::vector<size_t>> consumers_;
  std::unordered_map<const Node*, size_t> places_;
  std::unordered_set<size_t> updates_;
  std::unordered_map<Variable, Variable> images_;
};

}  // namespace

bool is_fusible(const Node& node) { return node.op->scalar || node.is(op::reduce); }

Graph fuse(const Graph& graph, size_t max_nodes) {
  const Graph narrowed = without_casts_around_reductions(graph);
  return narrowed.with_roots(Fusion(narrowed, max_nodes).emit());
}

}  // namespace weft
