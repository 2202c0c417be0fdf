#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "weft/graph/control_primitives.h"
#include "weft/graph/slot.h"
#include "weft/kernels/reference/control.h"
#include "weft/kernels/reference/reference.h"
#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

// One node, with the variables whose values it takes.
struct Step {
  std::shared_ptr<const Node> node;
  Variables sources;
  bool forwards = false;  // Whether the sources are the results, as for markers and composites.
};

Step step_of(const std::shared_ptr<const Node>& node, Mode mode) {
  if (node->is(op::by_mode)) return {node, {node->inputs[mode == Mode::training ? 1 : 0]}, true};
  if (node->is(op::identity) || node->is(op::stop_gradient) || node->is(op::custom_gradient) ||
      node->is(op::with_update)) {
    return {node, {node->inputs[0]}, true};
  }
  if (node->op->decompose == nullptr) return {node, node->inputs};
  const CallSite site(node->origin);
  return {node, node->op->decompose(*node), true};
}

class Evaluation {
 public:
  Evaluation(const Feeds& feeds, Mode mode, uint64_t seed, Bindings bindings = {})
      : mode_(mode), seed_(seed), bindings_(std::move(bindings)) {
    // A size such as `n + 1` can be checked only once every lone symbol is bound.
    for (const auto& [variable, value] : feeds) bindings_.match(variable.dims(), dims_of(value.data().shape()));
    for (const auto& [variable, value] : feeds) feed(variable, value.data());
    for (const auto& [variable, value] : feeds) {
      if (value.is_sequence()) feed_offsets(variable, value.offsets());
    }
  }

  std::vector<Tensor> results(const Variables& outputs) {
    const std::vector<Step> steps = schedule_ranges_first(outputs);
    for (const Variable& output : outputs) ++uses_[output];
    for (const Step& step : steps) {
      for (const Variable& source : step.sources) ++uses_[source];
    }
    for (const Step& step : steps) run(step);
    // Copies, since an output may be a feed, a Parameter or another output.
    std::vector<Tensor> results;
    results.reserve(outputs.size());
    for (const Variable& output : outputs) results.push_back(take(output).clone());
    return results;
  }

 private:
  void feed(const Variable& variable, const Tensor& value) {
    const Type given = {value.dtype(), dims_of(value.shape())};
    if (given.dtype != variable.dtype() || !bindings_.match(variable.dims(), given.dims)) {
      fail("{}: expected {}, got {}", describe(variable.node()),
           Type{variable.dtype(), bindings_.substitute(variable.dims())}, given);
    }
    values_.insert_or_assign(variable, value.to(Device::cpu()).dense());
  }

  void feed_offsets(const Variable& variable, const Tensor& offsets) {
    const auto known = offsets_.emplace(to_string(variable.dim(0)), offsets.dense()).first;
    if (known->second.to_vector<int64_t>() != offsets.to_vector<int64_t>() ||
        !bindings_.match({Dim::symbol(batch_symbol)}, {offsets.size() - 1})) {
      fail("{}: its sequences do not agree with the other inputs", describe(variable.node()));
    }
  }

  // A node may have the size that a range binds without reading the range.
  std::vector<Step> schedule_ranges_first(const Variables& outputs) const {
    std::vector<Step> steps = schedule(outputs);
    Variables roots;
    for (const Step& step : steps) {
      if (step.node->is(op::range)) roots.emplace_back(step.node);
    }
    if (roots.empty()) return steps;
    std::ranges::sort(roots, {}, [](const Variable& range) { return range.node().id; });
    roots.insert(roots.end(), outputs.begin(), outputs.end());
    return schedule(roots);
  }

  // Depth first, on a stack of its own.
  std::vector<Step> schedule(const Variables& outputs) const {
    std::vector<Step> steps;
    std::vector<std::pair<Step, size_t>> path = {{Step{nullptr, outputs}, 0}};
    std::unordered_set<const Node*> seen;
    while (!path.empty()) {
      auto& [step, next] = path.back();
      if (next == step.sources.size()) {
        if (step.node) steps.push_back(std::move(step));
        path.pop_back();
      } else if (const Variable& source = step.sources[next++];
                 !values_.contains(source) && seen.insert(&source.node()).second) {
        path.emplace_back(step_of(source.shared_node(), mode_), 0);
      }
    }
    return steps;
  }

  // The last use frees the value.
  Tensor take(const Variable& variable) {
    Tensor value = values_.at(variable);
    if (--uses_.at(variable) == 0) values_.erase(variable);
    return value;
  }

  void run(const Step& step) {
    std::vector<Tensor> values;
    values.reserve(step.sources.size());
    for (const Variable& source : step.sources) values.push_back(take(source));
    try {
      if (!step.forwards) values = compute(*step.node, std::move(values));
    } catch (const Error& error) {
      fail("{}: {}", describe(*step.node), error.what());
    }
    for (size_t index = 0; index < values.size(); ++index) {
      const Variable output(step.node, index);
      if (uses_.contains(output)) values_.emplace(output, std::move(values[index]));
    }
  }

  const Tensor& offsets_of(const Dim& axis) const {
    const auto found = offsets_.find(to_string(axis));
    if (found == offsets_.end()) fail("no input has the sequence axis {}", axis);
    return found->second;
  }

  Tensor bind_range(const Dim& size, const std::vector<int64_t>& counts) {
    if (counts.empty() || counts.back() < 0) fail("expected a last count of 0 or more");
    bindings_.set(to_string(size), counts.back());
    return Tensor::empty(i64, {0});
  }

  std::vector<Tensor> run_body(const Function& body, const std::vector<Tensor>& arguments,
                               const Bindings& bindings) const {
    Feeds feeds;
    for (size_t i = 0; i < arguments.size(); ++i) feeds.emplace_back(body.inputs()[i], arguments[i]);
    return Evaluation(feeds, mode_, seed_, bindings).results(body.outputs());
  }

  std::vector<Tensor> compute(const Node& node, std::vector<Tensor> inputs) {
    if (node.slot) return {node.slot->read(Device::cpu())};
    if (node.is(op::random_key)) return {Tensor::from<uint64_t>({2}, {seed_, 0})};
    if (node.is(op::offsets)) return {offsets_of(node.attributes.dims()[0])};
    if (node.is(op::range)) return {bind_range(node.attributes.dims()[0], inputs[0].to_vector<int64_t>())};
    if (node.is(op::input) || node.is(op::placeholder)) fail("no value was given for it");
    Call call = {node, bindings_, std::move(inputs)};
    for (const Type& type : node.types)
      call.outputs.push_back(Tensor::empty(type.dtype, bindings_.evaluate(type.dims)));
    const Op& op = *node.op;
    if (!run_control(call, std::bind_front(&Evaluation::run_body, this))) implementation_of(op)(call);
    return std::move(call.outputs);
  }

  Mode mode_;
  uint64_t seed_;
  Bindings bindings_;
  std::unordered_map<std::string, Tensor> offsets_;  // By the name of the sequence axis.
  std::unordered_map<Variable, Tensor> values_;
  std::unordered_map<Variable, size_t> uses_;
};

}  // namespace

std::vector<Tensor> evaluate(const Variables& outputs, const Feeds& feeds, Mode mode, uint64_t seed) {
  return Evaluation(feeds, mode, seed).results(outputs);
}

}  // namespace weft::reference
