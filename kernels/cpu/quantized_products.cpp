#include "weft/kernels/cpu/quantized_products.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/graph/ops/math.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"

namespace weft::cpu {
namespace {

// Codes are at most 255 in magnitude, and Winograd's sums are four times the result.
constexpr int64_t most_terms = std::numeric_limits<int32_t>::max() / (4 * 255 * 255);
// Between the codes and the product.
constexpr int most_nodes = 8;

// The dtype of the bytes that `x` is a cast of.
std::optional<DType> bytes_of(Variable x) {
  while (is_view(x.node())) x = Variable(x.node().inputs[0]);
  if (x.node().op->scalar != ScalarOp::cast) return std::nullopt;
  const DType dtype = x.node().inputs[0].dtype();
  return dtype == u8 || dtype == i8 ? std::optional(dtype) : std::nullopt;
}

// Whether `x` holds only values of `bytes`: it is a cast of them, or a constant where that cast was folded.
bool is_zero_point(Variable x, DType bytes) {
  if (bytes_of(x) == bytes) return true;
  while (is_view(x.node())) x = Variable(x.node().inputs[0]);
  if (!x.node().is(op::constant)) return false;
  const Tensor values = x.value();
  return values.cast(bytes).cast(f32).to_vector<float>() == values.to_vector<float>();
}

// Whether `x` is bytes as floats, perhaps less a zero point.
bool is_codes(const Variable& x) {
  if (bytes_of(x)) return true;
  if (x.node().op->scalar != ScalarOp::subtract) return false;
  const std::optional<DType> bytes = bytes_of(x.node().inputs[0]);
  return bytes && is_zero_point(x.node().inputs[1], *bytes);
}

// A value as `codes * scale`.
struct Dequantized {
  Variable codes;  // int16
  Variable scale;  // Of the same rank, and null for 1.
};

std::optional<Dequantized> dequantized(const Variable& x, int nodes_left = most_nodes) {
  if (is_codes(x)) return Dequantized{cast(x, i16), {}};
  const Node& node = x.node();
  const bool is_scaled = node.op->scalar == ScalarOp::multiply && node.inputs[0].dims() == x.dims();
  if (nodes_left == 0 || (!is_scaled && !node.is(op::transpose) && !node.is(op::reshape))) return std::nullopt;
  const std::optional<Dequantized> inner = dequantized(node.inputs[0], nodes_left - 1);
  if (!inner) return std::nullopt;
  const auto& [codes, scale] = *inner;
  if (is_scaled) return Dequantized{codes, with_rank(scale ? scale * node.inputs[1] : node.inputs[1], x.rank())};
  const auto viewed = [&](const Variable& part) { return rebuild(x.shared_node(), {part})[0]; };
  if (!scale) return Dequantized{viewed(codes), {}};
  if (node.is(op::transpose)) return Dequantized{viewed(codes), viewed(scale)};
  if (element_count(scale.dims()) != 1) return std::nullopt;
  return Dequantized{viewed(codes), reshaped(scale, Dims(x.rank(), 1))};
}

// Whether the scale is the same along all axes but `axis`.
bool varies_only_along(const Dequantized& operand, int64_t axis) {
  if (!operand.scale) return true;
  Dims dims(operand.scale.rank(), 1);
  dims[axis] = operand.scale.dim(axis);
  return operand.scale.dims() == dims;
}

// Convolution pairs neighbouring channels.
bool has_kernel(const Node& node) {
  const Variable& weight = node.inputs[1];
  if (!gives_float32(node) || element_count(weight.dims()) == 0) return false;
  if (node.is(op::matmul)) return weight.rank() == 2 && weight.dim(0).value() <= most_terms;
  return node.attributes.integer("groups") == 1 && weight.dim(1).value() % 2 == 0 &&
         element_count(weight.dims()).value() / weight.dim(0).value() <= most_terms;
}

}  // namespace

Variable lower_quantized_product(const Node& node, const Variables& inputs) {
  if (!has_kernel(node)) return {};
  const std::optional<Dequantized> weight = dequantized(inputs[1]);
  const std::optional<Dequantized> x = weight ? dequantized(inputs[0]) : std::nullopt;
  if (!weight || !x || !varies_only_along(*x, 0) || !varies_only_along(*weight, node.is(op::conv) ? 0 : 1)) return {};

  const Variables codes = {x->codes, weight->codes};
  Variable y = cast(node.is(op::conv) ? lower_conv(node, codes, true) : lower_matmul(node, codes, true), f32);
  // One at a time, since the product of the scales may leave the range of float32 where the result does not.
  if (x->scale) y = y * x->scale;
  return weight->scale ? y * reshaped(weight->scale, {element_count(weight->scale.dims())}) : y;
}

}  // namespace weft::cpu
