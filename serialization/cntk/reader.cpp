#include <algorithm>
#include <set>

#include "weft/graph/ops/markers.h"
#include "weft/graph/primitives.h"
#include "weft/graph/traversal.h"
#include "weft/serialization/cntk/format.h"
#include "weft/serialization/cntk/inputs.h"
#include "weft/serialization/lowering/unsupported.h"
#include "weft/serialization/lowering/weights.h"
#include "weft/tensor/text.h"

namespace weft {
namespace cntk {
namespace {

bool depends_on_parameters(const Variable& x) {
  return std::ranges::any_of(sorted_nodes({x}), [](const auto& node) { return node->is(op::parameter); });
}

class Reader {
 public:
  explicit Reader(const Network& network) : network_(network), lowering_{network} {
    std::vector<size_t> roots;
    roots.reserve(network.outputs.size());
    for (const NamedSource& output : network.outputs) roots.push_back(output.source.vertex);
    components_ = components(roots, [&](size_t index) {
      used_.push_back(index);
      std::vector<size_t> needed;
      for (const Source& input : vertex(index).inputs) needed.push_back(input.vertex);
      return needed;
    });
    check_operators();
    note_uses();
  }

  Function read(const LoadOptions& options) {
    const CallSite site(Origin{});  // No source line made these nodes.
    const Variables inputs = declare_inputs(lowering_, used_, options);
    for (const Component& component : components_) lower_component(component);
    return {inputs, outputs()};
  }

 private:
  const Vertex& vertex(size_t index) const { return network_.vertices[index]; }

  void check_operators() const {
    lowering::Unsupported unsupported;
    for (const size_t index : used_) {
      const Vertex& function = vertex(index);
      if (function.role != Role::function) continue;
      const std::string& name = function.name.empty() ? function.uid : function.name;
      const Operator* found = find_operator(function.op);
      if (found == nullptr) {
        unsupported.add(function.op, name);
        continue;
      }
      naming_vertex(function, [&] {
        const size_t count = function.inputs.size();
        if (count < found->least_inputs || count > found->most_inputs) fail("it cannot have {} inputs", count);
        const std::string_view refusal = found->refusal == nullptr ? "" : found->refusal(*function.item);
        if (!refusal.empty()) unsupported.add(text("{} {}", function.op, refusal), name);
      });
    }
    unsupported.refuse();
  }

  void note_uses() {
    for (const NamedSource& output : network_.outputs) crosses_components_.insert(output.source);
    for (const Component& component : components_) {
      const std::set<size_t> members(component.begin(), component.end());
      for (const size_t index : component) {
        const std::vector<Source>& inputs = vertex(index).inputs;
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (!members.contains(inputs[i].vertex)) crosses_components_.insert(inputs[i]);
          const bool is_statistic = vertex(index).op == "BatchNormalization" && i >= 3;
          if (is_statistic) statistics_.insert(inputs[i].vertex);
          if (vertex(index).op == "Assign" && i == 0) assigned_.insert(inputs[i].vertex);
        }
      }
    }
  }

  // CNTK keeps running statistics in constants, which Weft's never change.
  Variable weight(size_t index) const {
    const Vertex& stored = vertex(index);
    const Tensor& value = (*stored.item)["value"].tensor();
    const bool is_parameter = stored.role == Role::parameter;
    if (!is_parameter && !statistics_.contains(index) && !assigned_.contains(index))
      return constant(value, stored.name);
    const bool learns = is_parameter && !statistics_.contains(index) && stored.item->flag_or("needs_gradient", true);
    return lowering::stored_weight(stored.name, value, learns);
  }

  void lower_component(const Component& component) {
    const size_t index = component[0];
    const Vertex& first = vertex(index);
    if (first.role == Role::input) return;
    if (first.role != Role::function) {
      naming_vertex(first, [&] { lowering_.values[{index}] = {weight(index)}; });
    } else if (component.size() > 1 || std::ranges::count(first.inputs, index, &Source::vertex) != 0) {
      const auto is_read = [&](const Source& source) { return crosses_components_.contains(source); };
      for (const auto& [source, value] : lower_loop(lowering_, component, is_read)) define(source, value);
    } else {
      Results operands;
      for (const Source& input : first.inputs) operands.push_back(lowering_.values.at(input));
      const Results results = lower(lowering_, first, operands);
      for (size_t i = 0; i < results.size(); ++i) define({index, i}, results[i]);
    }
  }

  void define(const Source& source, Samples value) {
    for (auto [name, end] = network_.names.equal_range(source); name != end; ++name) {
      value.data = named(value.data, name->second);
    }
    lowering_.values[source] = value;
  }

  // A trainer saves its loss and metric, so the predictions that they judge follow as further outputs.
  Variables outputs() const {
    Variables result;
    std::set<Source> listed;
    const auto add = [&](const NamedSource& output) {
      const Variable& value = lowering_.values.at(output.source).data;
      result.push_back(value.name() == output.name ? value : named(value, output.name));
      listed.insert(output.source);
    };
    std::ranges::for_each(network_.outputs, add);
    for (const NamedSource& judged : network_.judged) {
      const auto value = lowering_.values.find(judged.source);
      if (value == lowering_.values.end() || listed.contains(judged.source)) continue;
      if (depends_on_parameters(value->second.data)) add(judged);
    }
    return result;
  }

  const Network& network_;
  Lowering lowering_;
  std::vector<size_t> used_;
  std::vector<Component> components_;
  std::set<Source> crosses_components_;
  std::set<size_t> statistics_;
  std::set<size_t> assigned_;
};

}  // namespace
}  // namespace cntk

Model read_cntk(const MappedFile& file, const LoadOptions& options) {
  if (!options.params.empty()) fail("it is a CNTK model, which holds its own weights and takes no file of them");
  const cntk::Item model = cntk::Item::parse(file);
  const cntk::Network network = cntk::network_of(model);
  return {cntk::Reader(network).read(options), {}};
}

}  // namespace weft
