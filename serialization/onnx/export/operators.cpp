// The operators that have no file of their own: reductions, indexing, sorting, products and random numbers.

#include <cmath>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

Variable integers(const Integers& values) { return constant(Tensor::from({std::ssize(values)}, values)); }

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

}  // namespace

Variable unreshaped(const Variable& x) { return x.node().is(op::reshape) ? x.node().inputs[0] : x; }

Variable extreme_value(DType dtype, bool is_greatest) {
  if (dtype == boolean) return constant(Tensor::scalar(is_greatest));
  return constant(Tensor::scalar(is_greatest ? HUGE_VAL : -HUGE_VAL).cast(dtype));
}

Variable with_top_bit_flipped(const Variable& x) {
  return cast(cast(x, i64) + extreme_value(i64, false), x.dtype() == u64 ? i64 : u64);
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

}  // namespace weft::onnx_export
