#include "weft/runtime/planner.h"

#include <algorithm>
#include <unordered_map>

#include "weft/graph/control_primitives.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

Dim bytes_of(const Type& type) { return element_count(type.dims) * size_of(type.dtype); }

void note_symbol(Segment& segment, const std::string& name) {
  if (std::ranges::find(segment.symbols, name) == segment.symbols.end()) segment.symbols.push_back(name);
}

void note_symbols(Segment& segment, const Dims& dims) {
  for (const Dim& dim : dims) {
    for (const auto& symbol : free_symbols(dim)) note_symbol(segment, symbol->name);
  }
}

class Planner {
 public:
  Planner(const Graph& graph, PlanRole role) : schedule_(graph, role) {
    for (const Variable& input : graph.inputs) add_buffer(input, Buffer::Kind::external);
    for (const Update& update : graph.updates) {
      if (update.state.node().slot) add_stored(update.state, true);
    }
    const auto output_kind = role == PlanRole::program ? Buffer::Kind::held : Buffer::Kind::external;
    for (const Variable& output : graph.outputs) {
      add_buffer(schedule_.view_of(output).base, output_kind);
      plan_.outputs.push_back(place_of(output));
    }
    for (const auto& node : schedule_.kernels()) {
      for (const Variable& input : node->inputs) last_readers_[schedule_.view_of(input).base] = node.get();
    }
  }

  Plan run(const BodyPlanner& plan_bodies) {
    plan_.segments.emplace_back();
    const NodeList& kernels = schedule_.kernels();
    for (size_t position = 0; position <= kernels.size(); ++position) {
      if (position == schedule_.invariant_count()) plan_.segments.emplace_back();
      if (position == kernels.size()) break;
      if (kernels[position]->is(op::range)) plan_.segments.emplace_back();
      add_step(kernels[position], plan_bodies(*kernels[position]));
    }
    add_views();
    return std::move(plan_);
  }

 private:
  size_t add_buffer(const Variable& base, Buffer::Kind kind) {
    plan_.buffers.push_back({.kind = kind, .bytes = bytes_of(base.type())});
    is_written_.push_back(kind == Buffer::Kind::external);
    return buffers_[base] = plan_.buffers.size() - 1;
  }

  void add_stored(const Variable& leaf, bool is_updated) {
    plan_.stored.push_back({leaf, add_buffer(leaf, Buffer::Kind::external), is_updated});
  }

  Place place_of(const Variable& variable) {
    const View view = schedule_.view_of(variable);
    if (!buffers_.contains(view.base)) {
      if (view.base.node().slot) {
        add_stored(view.base, false);
      } else {
        add_buffer(view.base, Buffer::Kind::arena);
      }
    }
    return {buffers_.at(view.base), variable.type(), view.strides, view.offset};
  }

  // Lets an elementwise result take over the buffer of an input that dies here, while it is still in the cache.
  void reuse_input(const Node& node, const Variable& output, size_t segment) {
    if (!node.is(op::fused) || schedule_.view_of(output).base != output || buffers_.contains(output) ||
        output.dims() != node.attributes.dims()) {
      return;
    }
    for (const Variable& input : node.inputs) {
      const Variable base = schedule_.view_of(input).base;
      const Buffer& buffer = plan_.buffers[buffers_.at(base)];
      if (buffer.kind == Buffer::Kind::arena && buffer.segment == segment && last_readers_.at(base) == &node &&
          size_of(base.dtype()) == size_of(output.dtype()) && schedule_.reads_in_step(node, base)) {
        buffers_[output] = buffers_.at(base);
        last_readers_[base] = nullptr;
        return;
      }
    }
  }

  void add_step(const std::shared_ptr<const Node>& node, std::vector<Plan> bodies) {
    const size_t index = plan_.segments.size() - 1;
    Segment& segment = plan_.segments.back();
    const auto use = [&](const Variable& variable) {
      Place place = place_of(variable);
      Buffer& buffer = plan_.buffers[place.buffer];
      if (!is_written_[place.buffer]) {
        is_written_[place.buffer] = true;
        buffer.segment = index;
        buffer.first_step = segment.steps.size();
        segment.buffers.push_back(place.buffer);
        note_symbols(segment, {buffer.bytes});
      }
      if (buffer.kind == Buffer::Kind::arena && buffer.segment != index) buffer.kind = Buffer::Kind::held;
      buffer.last_step = segment.steps.size();
      for (const Dims& dims : {place.type.dims, place.strides, Dims{place.offset}}) note_symbols(segment, dims);
      return place;
    };
    Step step{.node = node, .bodies = std::move(bodies)};
    for (const Variable& input : node->inputs) step.inputs.push_back(use(input));
    for (const Variable& output : outputs_of(node)) {
      reuse_input(*node, output, index);
      step.outputs.push_back(use(output));
    }
    for (const std::string& symbol : symbols_in(node->attributes)) note_symbol(segment, symbol);
    segment.steps.push_back(std::move(step));
  }

  void add_views() {
    size_t index = 1;
    for (const auto& node : schedule_.nodes()) {
      if (node->is(op::range)) ++index;
      const bool is_symbolic = !symbols_in(node->attributes).empty();
      if (!is_view(*node) || (!is_symbolic && element_count(node->inputs[0].dims()).known())) continue;
      Segment& segment = plan_.segments[index];
      segment.views.push_back(node);
      note_symbols(segment, node->inputs[0].dims());
      for (const std::string& symbol : symbols_in(node->attributes)) note_symbol(segment, symbol);
    }
  }

  Schedule schedule_;
  Plan plan_;
  std::unordered_map<Variable, size_t> buffers_;
  std::unordered_map<Variable, const Node*> last_readers_;
  std::vector<bool> is_written_;
};

}  // namespace

Plan make_plan(const Graph& graph, PlanRole role, const BodyPlanner& plan_bodies) {
  return Planner(graph, role).run(plan_bodies);
}

}  // namespace weft
