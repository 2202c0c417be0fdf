// The order of the steps, and the operators that have no file of their own.

#include <algorithm>
#include <cmath>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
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

Variable integers(const Integers& values) { return constant(Tensor::from({std::ssize(values)}, values)); }

Variable unreshaped(const Variable& x) { return x.node().is(op::reshape) ? x.node().inputs[0] : x; }

bool has_onnx_operator(const Node& composite) {
  // ONNX's epsilon is a float32.
  if (composite.is(op::layer_norm)) return composite.types[0].dtype != f64;
  if (composite.is(op::split)) return symbols_in(composite.attributes).empty();
  return composite.is(op::softmax) || composite.is(op::log_softmax);
}

// Only gradients read the statistics, so those stay written out.
Variables layer_normalization(const Node& node, const Variables& inputs) {
  Variables results = node.op->decompose(make_node(*node.op, inputs, node.attributes)[0].node());
  results[0] = onnx_value("LayerNormalization", inputs, node.types[0], {{"epsilon", node.attributes.real("epsilon")}});
  return results;
}

Variable reduction(const Node& node, const Variable& x) {
  const ScalarOp kind = reduction_of(node);
  const bool is_extreme = kind == ScalarOp::maximum || kind == ScalarOp::minimum;
  if (is_extreme && x.dtype() == u64)
    return with_top_bit_flipped(apply(op::reduce, {with_top_bit_flipped(x)}, node.attributes));
  const std::string_view op_type = kind == ScalarOp::add        ? "ReduceSum"
                                   : kind == ScalarOp::multiply ? "ReduceProd"
                                   : kind == ScalarOp::maximum  ? "ReduceMax"
                                                                : "ReduceMin";
  const DType wide = runnable_dtype(op_type, x.dtype());
  Variable result =
      onnx_value(op_type, {cast(x, wide), integers(node.attributes.integers("axes"))}, {wide, node.types[0].dims});
  // The extreme of no elements must be that of the narrow dtype.
  if (is_extreme && wide != x.dtype()) {
    result = apply(kind, {result, cast(extreme_value(x.dtype(), kind == ScalarOp::minimum), wide)});
  }
  return cast(result, x.dtype());
}

// `weft::gather` merges the axes around the one that it indexes, and repeats its indices. This finds them as they were.
Variable gathered(const Variable& rows, const Variable& indices, const Type& type) {
  const Variable once = indices.node().is(op::broadcast) ? indices.node().inputs[0] : indices;
  if (element_count(once.dims()) != indices.dim(1) || (once.rank() > 0 && once.dim(-1) != indices.dim(1))) {
    if (rows.dim(2) == 1)
      return onnx_value("GatherElements", {rows, unsqueeze(indices, 2)}, type, {{"axis", int64_t{1}}});
    return onnx_value("GatherND", {rows, unsqueeze(indices, 2)}, type, {{"batch_dims", int64_t{1}}});
  }
  const Variable positions = unreshaped(once);
  for (const Variable& x : {unreshaped(rows), rows}) {
    for (size_t axis = 0; axis < x.rank() && x.rank() + positions.rank() <= max_rank; ++axis) {
      const Dims before = dims_between(x.dims(), 0, axis);
      if (x.dims()[axis] != rows.dim(1) || element_count(before) != rows.dim(0)) continue;
      const Dims dims = joined(joined(before, positions.dims()), dims_between(x.dims(), axis + 1, x.rank()));
      if (element_count(dims) != element_count(type.dims)) continue;
      const Attributes attributes = {{"axis", static_cast<int64_t>(axis)}};
      return reshaped(onnx_value("Gather", {x, positions}, {type.dtype, dims}, attributes), type.dims);
    }
  }
  return onnx_value("Gather", {rows, reshape(once, {-1})}, type, {{"axis", int64_t{1}}});
}

// ScatterND would need fewer indices, but ONNX Runtime's loses updates when several threads add to one row.
Variable scattered(const Variable& updates, const Variable& indices, const Type& type) {
  return onnx_value("ScatterElements", {full(type, 0), broadcast(unsqueeze(indices, 2), updates.dims()), updates}, type,
                    {{"axis", int64_t{1}}, {"reduction", std::string("add")}});
}

Variable sorted_positions(const Node& node, const Variable& x) {
  const Dims& dims = node.types[0].dims;
  if (x.dtype() == u64) return apply(op::argsort, {with_top_bit_flipped(x)}, node.attributes);
  return onnx_node("TopK", {x, reshape(size_value(dims[1]), {1})}, {{x.dtype(), dims}, {i64, dims}},
                   {{"largest", node.attributes.integer("descending")}})[1];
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

// Null for a node that stays.
Variable single_result(const Node& node, const Variables& inputs) {
  const Type& type = node.types[0];
  if (node.is(op::softmax)) return onnx_value("Softmax", inputs, type);
  if (node.is(op::log_softmax)) return onnx_value("LogSoftmax", inputs, type);
  if (node.is(op::matmul)) return onnx_value("MatMul", inputs, type);
  if (node.is(op::reduce)) return reduction(node, inputs[0]);
  if (node.is(op::gather)) return gathered(inputs[0], inputs[1], type);
  if (node.is(op::scatter_add)) return scattered(inputs[0], inputs[1], type);
  if (node.is(op::cumsum)) return onnx_value("CumSum", {inputs[0], scalar(1, i64)}, type);
  if (node.is(op::argsort)) return sorted_positions(node, inputs[0]);
  if (node.is(op::iota)) return onnx_value("Range", {scalar(0, i64), size_value(type.dims[0]), scalar(1, i64)}, type);
  // The runtime has its own generator. The stream only keeps draws apart.
  if (node.is(op::random_key)) return full(type, 0);
  if (node.is(op::random)) {
    return onnx_value("RandomUniformLike", {full(type, 0)}, type, {{"#stream", node.attributes.integer("stream")}});
  }
  return {};
}

std::optional<Variables> translate_operators(const Node& node, const Variables& inputs) {
  if (node.is(op::layer_norm)) return layer_normalization(node, inputs);
  if (node.is(op::split)) {
    const Integers sizes = Bindings().evaluate(node.attributes.dims());
    return onnx_node("Split", {inputs[0], integers(sizes)}, node.types, {{"axis", node.attributes.integer("axis")}});
  }
  if (const Variable result = single_result(node, inputs)) return Variables{result};
  return translate_elementwise(node, inputs);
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

Variable extreme_value(DType dtype, bool is_greatest) {
  if (dtype == boolean) return constant(Tensor::scalar(is_greatest));
  return constant(Tensor::scalar(is_greatest ? HUGE_VAL : -HUGE_VAL).cast(dtype));
}

Variable with_top_bit_flipped(const Variable& x) {
  return cast(cast(x, i64) + extreme_value(i64, false), x.dtype() == u64 ? i64 : u64);
}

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
