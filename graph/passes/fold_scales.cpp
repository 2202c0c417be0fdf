#include "weft/graph/passes/fold_scales.h"

#include <algorithm>
#include <unordered_set>

#include "weft/graph/ops/math.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

class Folder {
 public:
  explicit Folder(const Graph& graph) : uses_(count_uses(graph)) {
    std::unordered_set<Variable> updated;
    for (const Update& update : graph.updates) updated.insert(update.state);
    for (const auto& node : sorted_nodes(graph.roots())) {
      const bool follows = (node->op->scalar || is_view(*node)) &&
                           std::ranges::all_of(node->inputs, [&](const Variable& x) { return is_fixed(x); });
      if (follows || (node->slot && !updated.contains(Variable(node)))) fixed_.insert(Variable(node));
    }
  }

  std::optional<Variables> operator()(const std::shared_ptr<const Node>& node, const Variables& inputs) {
    const DType dtype = node->types[0].dtype;
    if (dtype != f32 && dtype != f64) return std::nullopt;
    if (node->is(op::conv) && is_fixed(node->inputs[1])) {
      Variables outputs = rebuild(node, inputs);
      linear_[Variable(node)] = {outputs[0], {}};
      return outputs;
    }
    if (node->op->scalar != ScalarOp::add && node->op->scalar != ScalarOp::multiply) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const auto found = linear_.find(node->inputs[side]);
      const Variable& vector = inputs[1 - side];
      if (found == linear_.end() || uses_.at(found->first) != 1 || !is_fixed(node->inputs[1 - side])) continue;
      if (vector.dims() != Dims{inputs[side].dim(-1)}) continue;
      const Linear linear =
          node->op->scalar == ScalarOp::add ? found->second.shifted(vector) : found->second.scaled(vector);
      linear_[Variable(node)] = linear;
      return Variables{linear.bias ? linear.product + linear.bias : linear.product};
    }
    return std::nullopt;
  }

 private:
  struct Linear {
    Variable product;
    Variable bias;  // Or null.

    Linear shifted(const Variable& shift) const { return {product, bias ? bias + shift : shift}; }

    Linear scaled(const Variable& factor) const {
      const Variables& inputs = product.node().inputs;
      Dims by_channel(inputs[1].rank(), 1);
      by_channel[0] = factor.dim(0);
      const Variable weight = inputs[1] * reshaped(factor, by_channel);
      return {rebuild(product.shared_node(), {inputs[0], weight})[0], bias ? bias * factor : bias};
    }
  };

  bool is_fixed(const Variable& x) const { return fixed_.contains(x); }

  std::unordered_map<Variable, size_t> uses_;
  std::unordered_set<Variable> fixed_;
  std::unordered_map<Variable, Linear> linear_;  // What each result has become.
};

}  // namespace

Graph fold_scales(const Graph& graph) {
  Folder folder(graph);
  return rewrite(graph, std::ref(folder));
}

}  // namespace weft
