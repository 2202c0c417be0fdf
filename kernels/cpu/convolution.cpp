#include "weft/kernels/cpu/convolution.h"

#include <algorithm>

#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"

namespace weft::cpu {
namespace {

enum class Method : uint8_t { direct, winograd, gathered, onednn };

// With fewer channels the transforms cost more than they save.
constexpr int64_t least_winograd_channels = 16;
// In 16 bits the products cost less, so there is less to save.
constexpr int64_t least_paired_winograd_channels = 32;

// For `conv` and either of its gradients. The direct kernels take everything, float64 included. oneDNN is ahead on
// groups that fill no vector.
Method method_for(const Node& node, DType factor) {
  const bool gives_weight = node.is(op::conv_weight_gradient) || node.is(paired_weight_gradient);
  const bool is_half = size_of(factor) == 2;
  const Dims& weight = gives_weight ? node.types[0].dims : node.inputs[1].dims();
  const int64_t count = element_count(weight).known().value_or(0);
  if (!gives_float32(node) || count == 0 || element_count(node.inputs[0].dims()) == 0) return Method::direct;
  const int64_t groups = node.attributes.integer("groups");
  const int64_t channels = std::min(weight[0].value() / groups, weight[1].value());
  if (groups > 1 && channels < product_routines<float>().lanes) return Method::onednn;
  const Window window = Window::from(node.attributes);
  if (groups == 1 && window.sizes == Integers{3, 3} && window.strides == Integers{1, 1} &&
      window.dilations == Integers{1, 1} &&
      channels >= (is_half ? least_paired_winograd_channels : least_winograd_channels)) {
    return Method::winograd;
  }
  // Each thread of the direct kernel goes through sums of its own for every image.
  const bool is_large = static_cast<size_t>(count) * sizeof(float) > level2_cache_bytes() / 4;
  const bool fills_panels = weight[1].value() >= product_routines<float>().panel_width;
  return gives_weight && is_large && fills_panels && groups == 1 && !is_half ? Method::gathered : Method::direct;
}

bool is_depthwise(const Node& node) {
  const Dim groups = node.attributes.integer("groups");
  const bool is_forward = node.is(op::conv);
  if (!is_forward && !node.is(op::conv_weight_gradient)) return false;
  const Dim outputs = is_forward ? node.inputs[1].dim(0) : node.inputs[1].dim(-1);
  return gives_float32(node) && groups != 1 && node.inputs[0].dim(-1) == groups && outputs == groups;
}

std::unique_ptr<Kernel> make_weight_gradient(const Signature& signature, int threads) {
  const auto is_empty = [](const Layout& layout) { return element_count(layout.shape) == 0; };
  if (std::ranges::any_of(signature.inputs, is_empty)) return make_direct_weight_gradient(signature, threads);
  if (is_depthwise(signature.node)) return make_depthwise_weight_gradient(signature, threads);
  const Method method = method_for(signature.node, signature.inputs[0].dtype);
  if (method == Method::onednn) return make_onednn_weight_gradient(signature);
  if (method == Method::gathered) return make_gathered_weight_gradient(signature, threads);
  return (method == Method::winograd ? make_winograd_weight_gradient : make_direct_weight_gradient)(signature, threads);
}

// Whether each pixel of y sees one of x.
bool sees_one_pixel(const Node& node) {
  const Window window = Window::from(node.attributes);
  const Integers zeros(window.sizes.size(), 0);
  return node.attributes.integer("groups") == 1 && window.sizes == Integers(zeros.size(), 1) &&
         window.pads_before == zeros && window.pads_after == zeros;
}

bool is_pointwise(const Node& node) {
  const Integers strides = Window::from(node.attributes).strides;
  return sees_one_pixel(node) && strides == Integers(strides.size(), 1);
}

Variable pixels_of(const Variable& images) {
  const Dims& dims = images.dims();
  return reshaped(images, {element_count(Dims(dims.begin(), dims.end() - 1)), dims.back()});
}

// A matmul of all the pixels.
Variable lower_pointwise_conv(const Node& node, const Variables& inputs, bool prepacks) {
  const Variable weight = reshaped(inputs[1], {inputs[1].dim(0), inputs[1].dim(1)});
  return lower_matmul(node, {pixels_of(inputs[0]), node.is(op::conv) ? transposed(weight, {1, 0}) : weight}, prepacks);
}

const bool registered = add_kernels({{"conv_weight_gradient", make_weight_gradient, gives_wide_float},
                                     {"cpu.paired_weight_gradient", make_weight_gradient}});

}  // namespace

Variable lower_conv(const Node& node, const Variables& inputs, bool is_weight_reused) {
  if (is_pointwise(node)) return lower_pointwise_conv(node, inputs, is_weight_reused);
  if (is_depthwise(node)) return lower_depthwise_conv(node, inputs);
  const Method method = method_for(node, inputs[0].dtype());
  if (method == Method::onednn) return lower_onednn_conv(node, inputs);
  return (method == Method::winograd ? lower_winograd_conv : lower_direct_conv)(node, inputs);
}

Variable lower_weight_gradient(const Node& node, const Variables& inputs) {
  // The threads of a matmul share out its result, so each packs one operand whole.
  constexpr int64_t least_channels = 96;
  const Dims& weight = node.types[0].dims;
  if (!sees_one_pixel(node) || std::min(weight[0].known(), weight[1].known()) < least_channels) return {};
  Dims seen = inputs[1].dims();
  seen.back() = weight[1];
  Integers steps = Window::from(node.attributes).strides;
  steps.insert(steps.begin(), 1);
  steps.push_back(1);
  const Attributes sampling = {{"starts", Dims(seen.size(), 0)}, {"steps", steps}, {"dims", seen}};
  const Variable x = is_pointwise(node) ? inputs[0] : apply(op::slice, {inputs[0]}, sampling);
  const Variables factors = {transposed(pixels_of(inputs[1]), {1, 0}), pixels_of(x)};
  return reshaped(lower_matmul(apply(op::matmul, factors).node(), factors, false), weight);
}

Attributes conv_attributes(const Node& node) {
  const bool is_transposed = node.is(op::conv_data_gradient);
  const Dims& weight = node.inputs[1].dims();
  Dims work = is_transposed ? node.inputs[0].dims() : node.types[0].dims;
  work.insert(work.end(), weight.begin() + 1, weight.end());
  Attributes attributes = node.attributes;
  return attributes.set("dims", node.types[0].dims)
      .set("transposed", int64_t{is_transposed})
      .set("multiply_adds", work);
}

}  // namespace weft::cpu
