#include "weft/graph/ops/pooling.h"

#include <algorithm>
#include <string>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/window.h"

namespace weft {
namespace {

bool takes_maximum(const Node& node) {
  const std::string& kind = node.attributes.text("kind");
  if (kind == "max" || kind == "average" || kind == "average_padded") return kind == "max";
  fail("expected the kind max, average or average_padded, but got \"{}\"", kind);
}

Type pooled(const Node& node, const Type& x) {
  const Window window = Window::from(node.attributes);
  const Dims dims = slide(window, x, x.dims.empty() ? Dim() : x.dims.back());
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    // A window of nothing but padding would have no value.
    const int64_t padding = std::max(window.pads_before[axis], window.pads_after[axis]);
    if (padding >= span_of(window, axis).value()) {
      fail("expected less padding than the window's span of {}, but got {}", span_of(window, axis), padding);
    }
    if (padding > 0 && is_negative(x.dims[axis + 1] - window.dilations[axis])) {
      fail("expected a padded axis to be as long as its dilation of {}, but got {}", window.dilations[axis],
           x.dims[axis + 1]);
    }
  }
  return result(x.dtype, dims)[0];
}

Types infer_pool(const Node& node) {
  expect_inputs(node, takes_maximum(node) && node.inputs.size() > 1 ? 2 : 1);
  expect_type(node.inputs.back(), node.inputs[0].type(), "the values");
  return {pooled(node, node.inputs[0].type())};
}

Types infer_pool_gradient(const Node& node) {
  expect_inputs(node, takes_maximum(node) ? 2 : 1);
  const Variable& dy = node.inputs[0];
  Types x = result(dy.dtype(), node.attributes.dims());
  if (takes_maximum(node)) expect_type(node.inputs[1], x[0], "x");
  expect_type(dy, pooled(node, x[0]), "dy");
  return x;
}

Attributes settings_of(const Node& node) {
  return Window::from(node.attributes).attributes().set("kind", node.attributes.text("kind"));
}

// The last input holds the values that are pooled.
Variables differentiate_pool(const Backward& backward) {
  const Variable& x = backward.inputs[0];
  Variables inputs = {backward.seed()};
  if (takes_maximum(backward.node)) inputs.push_back(x);
  Variables gradients(backward.inputs.size());
  gradients.back() = apply(op::pool_gradient, inputs, settings_of(backward.node).set("dims", x.dims()));
  return gradients;
}

Variables differentiate_pool_gradient(const Backward& backward) {
  const Attributes settings = settings_of(backward.node);
  if (!takes_maximum(backward.node)) return {apply(op::pool, {backward.seed()}, settings)};
  return {apply(op::pool, {backward.inputs[1], backward.seed()}, settings), {}};
}

Variable pool(const std::string& kind, const Variable& x, const PerAxis& sizes, const PoolOptions& options) {
  const size_t count = checking([&] { return spatial_rank(x.type()); });
  const Window window = make_window(expand(sizes, count, "window"), options, sizes);
  return channels_first(apply(op::pool, {channels_last(x)}, window.attributes().set("kind", kind)));
}

// In the channels-last layout.
Axes spatial_axes(const Variable& x) {
  Axes axes = first_axes(checking([&] { return spatial_rank(x.type()); }) + 1);
  axes.erase(axes.begin());
  return axes;
}

}  // namespace

const Op& op::pool = define({.name = "pool", .infer = infer_pool, .gradient = differentiate_pool});
const Op& op::pool_gradient =
    define({.name = "pool_gradient", .infer = infer_pool_gradient, .gradient = differentiate_pool_gradient});

Variable max_pool(const Variable& x, const PerAxis& window, const PoolOptions& options, Location location) {
  const CallSite site("max_pool", location);
  return pool("max", x, window, options);
}

Variable average_pool(const Variable& x, const PerAxis& window, const PoolOptions& options, Location location) {
  const CallSite site("average_pool", location);
  return pool(options.count_padding ? "average_padded" : "average", x, window, options);
}

Variable global_max_pool(const Operand& x) {
  const CallSite site("global_max_pool", x);
  const Axes axes = spatial_axes(x);
  return max(channels_last(x), axes);
}

Variable global_average_pool(const Operand& x) {
  const CallSite site("global_average_pool", x);
  const Axes axes = spatial_axes(x);
  return mean(channels_last(x), axes);
}

}  // namespace weft
