#include "weft/graph/ops/convolution.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/window.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

int64_t checked_groups(int64_t groups) {
  if (groups < 1) fail("expected 1 or more groups, but got {}", groups);
  return groups;
}

// The type of y, which all three operators hold to.
Type convolved(const Node& node, const Type& x, const Type& weight) {
  const Window window = Window::from(node.attributes);
  const int64_t groups = checked_groups(node.attributes.integer("groups"));
  if (weight.dtype != x.dtype || weight.dims.size() != spatial_rank(x) + 2) {
    fail("expected a {} weight of rank {}, but got {}", x.dtype, x.dims.size(), weight);
  }
  if (dims_between(weight.dims, 2, weight.dims.size()) != dims_of(window.sizes)) {
    fail("expected a weight with the window {}, but got {}", window.sizes, weight);
  }
  const Dim& in = x.dims.back();
  const Dim& out = weight.dims[0];
  if (weight.dims[1].is_open()) unify(weight.dims[1], in / groups);
  if (!unify(in, weight.dims[1] * groups)) {
    fail("expected {} input channels for the weight {} in {} group(s), but got {}", weight.dims[1] * groups, weight,
         groups, in);
  }
  if (out / groups * groups != out) fail("expected the {} groups to divide axis 0 of the weight {}", groups, weight);
  return result(x.dtype, slide(window, x, out))[0];
}

Types infer_conv(const Node& node) {
  expect_inputs(node, 2);
  return {convolved(node, node.inputs[0].type(), node.inputs[1].type())};
}

Types infer_data_gradient(const Node& node) {
  expect_inputs(node, 2);
  Types x = result(node.inputs[0].dtype(), node.attributes.dims());
  expect_type(node.inputs[0], convolved(node, x[0], node.inputs[1].type()), "dy");
  return x;
}

Types infer_weight_gradient(const Node& node) {
  expect_inputs(node, 2);
  Types weight = result(node.inputs[0].dtype(), node.attributes.dims());
  expect_type(node.inputs[1], convolved(node, node.inputs[0].type(), weight[0]), "dy");
  return weight;
}

// One convolution's settings. Each of x, the weight and y follows from the other two by one of the three operators, so
// their gradients are made of each other.
class Convolution {
 public:
  Convolution(const Window& window, int64_t groups) : attributes_(window.attributes().set("groups", groups)) {}
  explicit Convolution(const Node& node)
      : Convolution(Window::from(node.attributes), node.attributes.integer("groups")) {}

  Variable forward(const Variable& x, const Variable& weight) const {
    return apply(op::conv, {x, weight}, attributes_);
  }
  Variable data_gradient(const Variable& dy, const Variable& weight, const Dims& dims) const {
    return apply(op::conv_data_gradient, {dy, weight}, Attributes(attributes_).set("dims", dims));
  }
  Variable weight_gradient(const Variable& x, const Variable& dy, const Dims& dims) const {
    return apply(op::conv_weight_gradient, {x, dy}, Attributes(attributes_).set("dims", dims));
  }

 private:
  Attributes attributes_;
};

Variables differentiate_conv(const Backward& backward) {
  const Convolution convolution(backward.node);
  const Variable& x = backward.inputs[0];
  const Variable& weight = backward.inputs[1];
  Variables gradients(2);
  // The weight's comes first, so that x is free by the time that its own gradient needs memory.
  if (backward.needs[1]) gradients[1] = convolution.weight_gradient(x, backward.seed(), weight.dims());
  if (backward.needs[0]) gradients[0] = convolution.data_gradient(backward.seed(), weight, x.dims());
  return gradients;
}

Variables differentiate_data_gradient(const Backward& backward) {
  const Convolution convolution(backward.node);
  const Variable& dy = backward.inputs[0];
  const Variable& weight = backward.inputs[1];
  Variables gradients(2);
  if (backward.needs[1]) gradients[1] = convolution.weight_gradient(backward.seed(), dy, weight.dims());
  if (backward.needs[0]) gradients[0] = convolution.forward(backward.seed(), weight);
  return gradients;
}

Variables differentiate_weight_gradient(const Backward& backward) {
  const Convolution convolution(backward.node);
  const Variable& x = backward.inputs[0];
  const Variable& dy = backward.inputs[1];
  Variables gradients(2);
  if (backward.needs[0]) gradients[0] = convolution.data_gradient(dy, backward.seed(), x.dims());
  if (backward.needs[1]) gradients[1] = convolution.forward(x, backward.seed());
  return gradients;
}

Window window_of(const Variable& x, const Variable& weight, const ConvOptions& options) {
  const Integers sizes = checking([&] {
    checked_groups(options.groups);
    expect_rank(weight, spatial_rank(x.type()) + 2, "the weight");
    return Bindings().evaluate(dims_between(weight.dims(), 2, weight.rank()));
  });
  const Window window = make_window(sizes, options, 1);
  return checking([&] { return Window::from(window.attributes()); });
}

// The channels-last `y` with its bias, in the public layout.
Variable finish(const Variable& y, const Variable& bias) {
  if (!bias) return channels_first(y);
  checking([&] { expect_type(bias, {y.dtype(), {y.dim(-1)}}, "the bias"); });
  return channels_first(y + bias);
}

}  // namespace

const Op& op::conv = define({.name = "conv", .infer = infer_conv, .gradient = differentiate_conv});
const Op& op::conv_data_gradient =
    define({.name = "conv_data_gradient", .infer = infer_data_gradient, .gradient = differentiate_data_gradient});
const Op& op::conv_weight_gradient =
    define({.name = "conv_weight_gradient", .infer = infer_weight_gradient, .gradient = differentiate_weight_gradient});

Variable conv(const Variable& x, const Variable& weight, const ConvOptions& options, Location location) {
  return conv(x, weight, Variable(), options, location);
}

Variable conv(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options,
              Location location) {
  const CallSite site("conv", location);
  const Convolution convolution(window_of(x, weight, options), options.groups);
  for (const int64_t extra : options.output_padding.values) {
    if (extra != 0) reject("`output_padding` is for transposed convolutions only");
  }
  return finish(convolution.forward(channels_last(x), weight), bias);
}

Variable conv_transpose(const Variable& x, const Variable& weight, const ConvOptions& options, Location location) {
  return conv_transpose(x, weight, Variable(), options, location);
}

Variable conv_transpose(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options,
                        Location location) {
  const CallSite site("conv_transpose", location);
  const Window window = window_of(x, weight, options);
  if (!unify(x.dim(1), weight.dim(0))) {
    reject("expected {} input channels for the weight {}, but got {}", weight.dim(0), weight.type(), x.type());
  }
  const PerAxis output_padding = options.output_padding.values.empty() ? 0 : options.output_padding;
  const Integers extra = expand(output_padding, window.sizes.size(), "output_padding");
  Dims dims = {x.dim(0)};
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    if (extra[axis] < 0 || extra[axis] >= window.strides[axis]) {
      reject("expected `output_padding` from 0 to below the strides {}, but got {}", window.strides, extra);
    }
    const Dim covered = (x.dims()[axis + 2] - 1) * window.strides[axis] + span_of(window, axis);
    dims.push_back(covered + extra[axis] - window.pads_before[axis] - window.pads_after[axis]);
  }
  dims.push_back(weight.dim(1) * options.groups);
  return finish(Convolution(window, options.groups).data_gradient(channels_last(x), weight, dims), bias);
}

}  // namespace weft
