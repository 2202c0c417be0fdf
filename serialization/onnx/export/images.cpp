// ONNX's own operator serves wherever ONNX Runtime runs it. The rest, such as float64 and the gradients of pooling, is
// written out on gathered patches.

#include <algorithm>
#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/window.h"
#include "weft/graph/passes/patterns.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

// For a node whose first input and whose result are channels-last.
Variable with_channels_first(std::string_view op_type, Variables inputs, Type result, Attributes attributes) {
  inputs[0] = channels_first(inputs[0]);
  std::rotate(result.dims.begin() + 1, result.dims.end() - 1, result.dims.end());
  return channels_last(onnx_value(op_type, std::move(inputs), std::move(result), std::move(attributes)));
}

bool is_dilated(const Window& window) { return std::ranges::max(window.dilations) > 1; }

Attributes attributes_of(const Window& window) {
  Integers pads = window.pads_before;
  pads.insert(pads.end(), window.pads_after.begin(), window.pads_after.end());
  Attributes attributes = {{"kernel_shape", window.sizes}, {"strides", window.strides}, {"pads", pads}};
  return is_dilated(window) ? attributes.set("dilations", window.dilations) : attributes;
}

// Null unless the size of the result exceeds what the windows cover by fixed amounts.
Variable as_conv_transpose(const Node& node, const Variables& inputs, const Window& window) {
  Integers extra;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const Dim covered = (inputs[0].dims()[axis + 1] - 1) * window.strides[axis] + span_of(window, axis);
    const Dim size = node.types[0].dims[axis + 1] + window.pads_before[axis] + window.pads_after[axis];
    const std::optional<int64_t> left = (size - covered).known();
    if (!left) return {};
    extra.push_back(*left);
  }
  Attributes attributes = attributes_of(window);
  attributes.set("group", node.attributes.integer("groups")).set("output_padding", extra);
  return with_channels_first("ConvTranspose", inputs, node.types[0], attributes);
}

// Null if ONNX has no such operator, or ONNX Runtime would not run it.
Variable as_one_operator(const Node& node, const Variables& inputs, const Window& window) {
  if (inputs[0].dtype() == f64) return {};
  Attributes attributes = attributes_of(window);
  if (node.is(op::conv)) {
    return with_channels_first("Conv", inputs, node.types[0],
                               attributes.set("group", node.attributes.integer("groups")));
  }
  if (node.is(op::conv_data_gradient)) return as_conv_transpose(node, inputs, window);
  if (!node.is(op::pool) || inputs.size() > 1) return {};
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    if (std::max(window.pads_before[axis], window.pads_after[axis]) >= window.sizes[axis]) return {};
  }
  const std::string& kind = node.attributes.text("kind");
  if (kind == "max") return with_channels_first("MaxPool", inputs, node.types[0], attributes);
  if (is_dilated(window)) return {};
  attributes.set("count_include_pad", int64_t{kind == "average_padded"});
  return with_channels_first("AveragePool", inputs, node.types[0], attributes);
}

// [batch, positions..., the window's elements, channels], with `fill` as padding.
Variable patches_of(const Variable& x, const Window& window, double fill = 0) {
  const Dims slid = slide(window, x.type(), x.dim(-1));
  const int64_t count = std::ssize(window.sizes);
  Variable patches = x;
  Dim elements = 1;
  for (int64_t i = count - 1; i >= 0; --i) {
    const Variable starts = unsqueeze(arange(slid[i + 1]) * window.strides[i], 1);
    patches = gather(pad(patches, i + 1, window.pads_before[i], window.pads_after[i], fill),
                     starts + arange(window.sizes[i]) * window.dilations[i], i + 1);
    patches = move_axis(patches, i + 2, count + 1);
    elements = elements * window.sizes[i];
  }
  return reshape(patches, joined(dims_between(slid, 0, count + 1), {elements, x.dim(-1)}));
}

Variable convolved(const Node& node, const Variable& x, const Variable& weight, const Window& window) {
  const Variable patches = patches_of(x, window);
  const int64_t groups = node.attributes.integer("groups");
  const Dims positions = dims_between(patches.dims(), 0, patches.rank() - 2);
  const Dim rows = element_count(positions);
  const Dim& elements = patches.dim(-2);
  const Dim& in = weight.dim(1);
  const Variable left = transpose(reshape(patches, {rows, elements, groups, in}), {2, 0, 3, 1});
  const Variable right = reshape(weight, {groups, weight.dim(0) / groups, in * elements});
  const Variable product = matmul(reshape(left, {groups, rows, in * elements}), transpose(right));
  return reshape(move_axis(product, 0, 1), joined(positions, {weight.dim(0)}));
}

Variable pooled(const Node& node, const Variable& x, const Variable& values, const Window& window) {
  const std::string& kind = node.attributes.text("kind");
  if (kind == "average_padded") return mean(patches_of(values, window), {-2});
  if (kind == "average")
    return sum(patches_of(values, window), {-2}) / sum(patches_of(ones_like(values), window), {-2});
  // Padding must not win against minus infinity.
  const Variable patches = patches_of(x, window, -HUGE_VAL);
  const Variable is_best = logical_or(equal(patches, max(patches, {-2}, true)), is_nan(patches));
  const Variable best = argmax(cast(is_best, x.dtype()) * patches_of(ones_like(x), window), -2, true);
  return squeeze(take_along_axis(patches_of(values, window), best, -2), -2);
}

Variable from_patches(const Node& node, Variables inputs, const Window& window) {
  for (Variable& input : inputs) input = widen(input);
  if (node.is(op::conv)) return convolved(node, inputs[0], inputs[1], window);
  if (node.is(op::pool)) return pooled(node, inputs[0], inputs.back(), window);
  // The gradient of a linear function is the same wherever it is taken.
  const Variable at = full({inputs[0].dtype(), node.types[0].dims}, 0);
  if (node.is(op::conv_weight_gradient))
    return gradients({convolved(node, inputs[0], at, window)}, {inputs[1]}, {at})[0];
  const Variable y =
      node.is(op::pool_gradient) ? pooled(node, inputs.back(), at, window) : convolved(node, at, inputs[1], window);
  return gradients({y}, {inputs[0]}, {at})[0];
}

// Null unless the sum is what `batch_norm` makes of given statistics: `x * factor + (bias - mean * factor)`.
Variable as_batch_normalization(const Variables& terms) {
  const Variables scaled = operands_of(terms[0], ScalarOp::multiply);
  const Variables shift = operands_of(terms[1], ScalarOp::subtract);
  if (scaled.empty() || shift.empty() || scaled[0].rank() < 2 || scaled[0].dtype() != f32) return {};
  const Variables factor = operands_of(scaled[1], ScalarOp::multiply);
  const Variables centre = operands_of(shift[1], ScalarOp::multiply);
  if (factor.empty() || centre.empty() || centre[1] != scaled[1]) return {};
  const Variables root = operands_of(factor[1], ScalarOp::rsqrt);
  const Variables spread = root.empty() ? root : operands_of(root[0], ScalarOp::add);
  const std::optional<double> epsilon = spread.empty() ? std::nullopt : literal_of(spread[1]);
  if (!epsilon || spread[1].rank() != 0) return {};
  const Variables inputs = {scaled[0], factor[0], shift[0], centre[0], spread[0]};
  const auto is_by_channel = [&](const Variable& part) { return part.dims() == Dims{scaled[0].dim(-1)}; };
  if (!std::all_of(inputs.begin() + 1, inputs.end(), is_by_channel)) return {};
  return with_channels_first("BatchNormalization", inputs, scaled[0].type(), {{"epsilon", *epsilon}});
}

}  // namespace

std::optional<Variables> translate_images(const Node& node, const Variables& inputs) {
  if (node.op->scalar == ScalarOp::add) {
    const Variable normalized = as_batch_normalization(inputs);
    return normalized ? std::optional(Variables{normalized}) : std::nullopt;
  }
  if (!node.is(op::conv) && !node.is(op::conv_data_gradient) && !node.is(op::conv_weight_gradient) &&
      !node.is(op::pool) && !node.is(op::pool_gradient)) {
    return std::nullopt;
  }
  const Window window = Window::from(node.attributes);
  const Variable direct = as_one_operator(node, inputs, window);
  return Variables{direct ? direct : cast(from_patches(node, inputs, window), node.types[0].dtype)};
}

}  // namespace weft::onnx_export
