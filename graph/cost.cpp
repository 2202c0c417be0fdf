#include "weft/graph/cost.h"

#include <algorithm>
#include <optional>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/primitives.h"
#include "weft/graph/region.h"

namespace weft {
namespace {

double product_of(const Dims& dims, const Bindings& bindings, size_t first_axis = 0) {
  double product = 1;
  for (size_t axis = first_axis; axis < dims.size(); ++axis)
    product *= static_cast<double>(bindings.evaluate(dims[axis]));
  return product;
}

bool is_arithmetic(ScalarOp op) { return op != ScalarOp::copy && op != ScalarOp::cast; }

double operations_of(const Region& region) {
  const auto computed = std::ranges::count_if(region.instructions, [](const Region::Instruction& instruction) {
    return instruction.kind == Region::Instruction::Kind::compute && is_arithmetic(instruction.op);
  });
  const auto reduced =
      std::ranges::count_if(region.results, [](const Region::Result& result) { return result.reduction.has_value(); });
  return static_cast<double>(computed + reduced);
}

// Also of its gradient, in any backend's form. Only the token counts are known here, so the sequences are taken to be
// of equal length.
double flops_of_attention(const Node& node, const Bindings& bindings) {
  const Variable& q = node.inputs[0];
  const Variable& v = node.inputs[2];
  const Dim products = node.is(op::attention) ? q.dim(2) + v.dim(2) : q.dim(2) * 3 + v.dim(2) * 2;
  const double batch = std::max(1.0, product_of({node.inputs[3].dim(0) - 1}, bindings));
  const double share = node.attributes.integer("causal") != 0 ? 0.5 : 1;
  return 2 * share * product_of({q.dim(0), v.dim(0), q.dim(1), products}, bindings) / batch;
}

double flops_of_decomposition(const Node& node, const Bindings& bindings) {
  double flops = 0;
  for (const auto& part : nodes_since(node.op->decompose(node), node.id)) flops += flops_of(*part, bindings);
  return flops;
}

}  // namespace

double flops_of(const Node& node, const Bindings& bindings) {
  const Dims& output = node.types[0].dims;
  auto input = [&](size_t index) -> const Dims& { return node.inputs[index].dims(); };
  auto count = [&](const Dims& dims) { return product_of(dims, bindings); };
  auto convolution = [&](const Dims& y, const Dims& weight) { return 2 * count(y) * product_of(weight, bindings, 1); };
  auto window = [&] { return count(dims_of(Window::from(node.attributes).sizes)); };

  // The attributes of a user's operator may have the names that are read below, with any meaning.
  if (node.op->custom != nullptr) return 0;
  if (const std::optional<ScalarOp> scalar = node.op->scalar) return is_arithmetic(*scalar) ? count(output) : 0;
  if (node.attributes.has("multiply_adds")) return 2 * count(node.attributes.dims("multiply_adds"));
  if (node.is(op::matmul)) return 2 * count(output) * count({input(0).back()});
  if (node.is(op::conv)) return convolution(output, input(1));
  if (node.is(op::conv_data_gradient)) return convolution(input(0), input(1));
  if (node.is(op::conv_weight_gradient)) return convolution(input(1), output);
  if (node.attributes.has("causal")) return flops_of_attention(node, bindings);
  if (node.is(op::pool)) return count(output) * window();
  if (node.is(op::pool_gradient)) return count(input(0)) * window();
  if (node.is(op::reduce) || node.is(op::scatter_add)) return count(input(0));
  if (node.is(op::fused)) return count(node.attributes.dims()) * operations_of(node.attributes.region());
  return node.op->decompose != nullptr ? flops_of_decomposition(node, bindings) : 0;
}

}  // namespace weft
