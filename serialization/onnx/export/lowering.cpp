// The `lowered` of translations.h: the order of the steps, the last of which joins ONNX's nodes where it can.

#include "weft/graph/ops/building.h"
#include "weft/graph/passes/decompose.h"
#include "weft/graph/passes/fold_constants.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/passes/prune_scans.h"
#include "weft/graph/passes/share_subexpressions.h"
#include "weft/graph/passes/simplify.h"
#include "weft/graph/passes/sink_transposes.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/graph/symbol.h"
#include "weft/kernels/reference/reference.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

bool has_onnx_operator(const Node& composite) {
  // ONNX's epsilon is a float32.
  if (composite.is(op::layer_norm)) return composite.types[0].dtype != f64;
  if (composite.is(op::split)) return symbols_in(composite.attributes).empty();
  return composite.is(op::softmax) || composite.is(op::log_softmax);
}

// `weft::matmul` merges the leading axes of its left factor, which ONNX does not need.
Variable unmerged_product(const Variable& product, const Type& type) {
  if (!is_onnx(product, "MatMul") || product.rank() != 2 || type.dims.empty() || type.dims.back() != product.dim(1)) {
    return {};
  }
  const Variables& factors = product.node().inputs;
  const Variable left = unreshaped(factors[0]);
  const Dims wanted = joined(dims_between(type.dims, 0, type.dims.size() - 1), {factors[0].dim(1)});
  return left.dims() == wanted ? onnx_value("MatMul", {left, factors[1]}, type) : Variable();
}

Variable biased_convolution(const Variable& y, const Variable& bias) {
  if ((!is_onnx(y, "Conv") && !is_onnx(y, "ConvTranspose")) || y.node().inputs.size() != 2) return {};
  Dims by_channel(y.rank(), 1);
  by_channel[1] = y.dim(1);
  if (bias.rank() > y.rank() || with_rank(bias, y.rank()).dims() != by_channel) return {};
  return apply(verbatim, {y.node().inputs[0], y.node().inputs[1], reshaped(bias, {y.dim(1)})}, y.node().attributes);
}

// Runtimes fuse a Clip into a convolution.
Variable clipped(const Variable& raised, const Variable& high) {
  if (!is_onnx(raised, "Max") || raised.dtype() != f32) return {};
  const Variable& low = raised.node().inputs[1];
  const bool is_range = low.rank() == 0 && high.rank() == 0 && literal_of(low) && literal_of(low) < literal_of(high);
  return is_range ? onnx_value("Clip", {raised.node().inputs[0], low, high}, raised.type()) : Variable();
}

// Joins an ONNX node with its only reader.
Graph merged(const Graph& graph) {
  const auto uses = count_uses(graph);
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (inputs.empty() || uses.at(node->inputs[0]) != 1) return std::nullopt;
    Variable result;
    if (node->is(op::reshape)) result = unmerged_product(inputs[0], node->types[0]);
    if (is_onnx(Variable(node), "Add")) result = biased_convolution(inputs[0], inputs[1]);
    if (is_onnx(Variable(node), "Min")) result = clipped(inputs[0], inputs[1]);
    return result ? std::optional(Variables{result}) : std::nullopt;
  });
}

}  // namespace

Graph lowered(Graph graph) {
  const auto keeps_for_cells = [](const Node& node) { return node.is(op::permute) || has_onnx_operator(node); };
  graph = share_subexpressions(prune_scans(decompose(graph, keeps_for_cells)));
  graph = translated(translated(graph, translate_sequences), translate_images);
  graph =
      fold_constants(decompose(graph, has_onnx_operator), [](const Variables& x) { return reference::evaluate(x); });
  // The transposes around each ONNX node meet those of the model, and cancel.
  graph = share_subexpressions(simplify(sink_transposes(simplify(graph))));
  return simplify(merged(simplify(translated(graph, translate_operators))));
}

}  // namespace weft::onnx_export
