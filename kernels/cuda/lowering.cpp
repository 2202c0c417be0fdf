#include "weft/kernels/cuda/lowering.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "weft/graph/ops/building.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cuda/windows.h"

namespace weft::cuda {
namespace {

// The nodes that these replace were checked already.
Types stated_type(const Node& node) { return {{node.inputs.at(0).dtype(), node.attributes.dims()}}; }

// As factors, for `flops_of`.
Dims multiply_adds_of(const Node& node) {
  const Dims& result = node.types[0].dims;
  if (node.is(op::matmul)) return joined(result, {node.inputs[0].dim(-1)});
  const bool gives_weight = node.is(op::conv_weight_gradient);
  const Dims& weight = gives_weight ? result : node.inputs[1].dims();
  const Dims& y = node.is(op::conv) ? result : node.inputs[gives_weight ? 1 : 0].dims();
  return joined(y, dims_between(weight, 1, weight.size()));
}

Variable restated(const Op& op, const Node& node, Variables inputs, const Dims& dims) {
  Attributes attributes = node.attributes;
  attributes.set("dims", dims).set("multiply_adds", multiply_adds_of(node));
  return apply(op, std::move(inputs), std::move(attributes));
}

bool is_convolution(const Node& node) {
  return node.is(op::conv) || node.is(op::conv_data_gradient) || node.is(op::conv_weight_gradient);
}

bool has_plain_padding(const Window& window, size_t axis) {
  const int64_t reach = (window.sizes[axis] - 1) * window.dilations[axis];
  return window.pads_before[axis] == window.pads_after[axis] && window.pads_before[axis] <= reach;
}

// The same convolution, with the padding of one spatial axis made a part of x.
Variable with_stored_padding(const Node& node, Variables inputs, Window window, size_t axis) {
  const auto x_axis = static_cast<int64_t>(axis) + 1;
  const int64_t before = std::exchange(window.pads_before[axis], 0);
  const int64_t after = std::exchange(window.pads_after[axis], 0);
  Attributes attributes = node.attributes;
  attributes.set("pads_before", window.pads_before).set("pads_after", window.pads_after);
  if (!node.is(op::conv_data_gradient)) {
    inputs[0] = pad(inputs[0], x_axis, before, after);
    return apply(*node.op, std::move(inputs), std::move(attributes));
  }
  Dims dims = node.types[0].dims;
  const Dim end = dims[x_axis] + before;
  dims[x_axis] = end + after;
  return slice(apply(*node.op, std::move(inputs), attributes.set("dims", dims)), x_axis, before, end);
}

// Whether each row of `product` gets the same vector from adding `term`.
bool is_bias_of(const Variable& term, const Variable& product) {
  return term.rank() > 0 && term.rank() <= product.rank() && term.dim(-1) == product.dim(-1) &&
         element_count(term.dims()) == product.dim(-1);
}

// The values that must be in memory anyway, since something other than a fused region reads them.
std::unordered_set<Variable> stored_values(const Graph& graph) {
  const Variables roots = graph.roots();
  std::unordered_set<Variable> stored(roots.begin(), roots.end());
  for (const auto& node : sorted_nodes(roots)) {
    if (!node->op->scalar && !node->is(op::reduce)) stored.insert(node->inputs.begin(), node->inputs.end());
  }
  return stored;
}

}  // namespace

const Op& lowered::conv = define({.name = "cuda_conv", .infer = stated_type});
const Op& lowered::conv_data_gradient = define({.name = "cuda_conv_data_gradient", .infer = stated_type});
const Op& lowered::conv_weight_gradient = define({.name = "cuda_conv_weight_gradient", .infer = stated_type});
const Op& lowered::affine = define({.name = "cuda_affine", .infer = stated_type});

Graph store_unusual_padding(Graph graph) {
  for (size_t axis = 0; axis < most_spatial_axes; ++axis) {
    graph = rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
      if (!is_convolution(*node)) return std::nullopt;
      const Window window = Window::from(node->attributes);
      if (axis >= window.sizes.size() || has_plain_padding(window, axis)) return std::nullopt;
      return Variables{with_stored_padding(*node, inputs, window, axis)};
    });
  }
  return graph;
}

Graph lay_out_weights(const Graph& graph) {
  std::unordered_map<Variable, Variable> laid_out;  // One copy serves both directions.
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    const Dims& dims = node->types[0].dims;
    if (node->is(op::conv_weight_gradient)) {
      Dims stored = dims;
      std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
      return Variables{channels_first(restated(lowered::conv_weight_gradient, *node, inputs, stored))};
    }
    if (!node->is(op::conv) && !node->is(op::conv_data_gradient)) return std::nullopt;
    Variable& weight = laid_out[inputs[1]];
    if (!weight) weight = channels_last(inputs[1]);
    const Op& lowered_op = node->is(op::conv) ? lowered::conv : lowered::conv_data_gradient;
    return Variables{restated(lowered_op, *node, {inputs[0], weight}, dims)};
  });
}

// A bias that an activation follows is left to the activation's kernel, where it is free.
Graph fuse_epilogues(const Graph& graph) {
  const auto uses = count_uses(graph);
  const auto stored = stored_values(graph);
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (node->op->scalar != ScalarOp::add || !stored.contains(Variable(node))) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const Variable& product = inputs[side];
      const Variable& bias = inputs[1 - side];
      if (!product.node().is(op::matmul) || uses.at(node->inputs[side]) != 1 || !is_bias_of(bias, product)) continue;
      const Variables& factors = product.node().inputs;
      return Variables{restated(lowered::affine, product.node(),
                                {factors[0], factors[1], reshaped(bias, {product.dim(-1)})}, product.dims())};
    }
    return std::nullopt;
  });
}

}  // namespace weft::cuda
