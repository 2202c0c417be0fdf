#include "weft/serialization/onnx/operators/convolution.h"

#include <algorithm>

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

using lowering::WindowAxes;
using lowering::WindowAxis;

Integers list_of(Call& call, std::string_view name, size_t count, int64_t fallback) {
  Integers values = call.integers(name);
  if (values.empty()) values.resize(count, fallback);
  if (values.size() != count) fail("expected {} entries in {}, but got {}", count, name, values);
  return values;
}

std::string_view automatic_padding(Call& call, const WindowAxes& window) {
  // Some exporters write the default as an empty string.
  const std::string_view mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  if (mode.empty() || mode == "NOTSET") return "NOTSET";
  if (std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.before != 0 || axis.after != 0; })) {
    fail("expected either pads or auto_pad, but got both");
  }
  return mode;
}

Variables lower_conv(Call& call) { return {convolution(call, call.input(0), call.input(1), call.optional_input(2))}; }

Variables lower_conv_transpose(Call& call) {
  const Variable weight = call.input(1);
  WindowAxes window = read_window(call, kernel_sizes(call, weight));
  const Variable x = conformed(ranked_input(call, 0, weight.rank(), "X"), 1, weight.dim(0));
  const std::string_view mode = automatic_padding(call, window);
  const Integers extra = list_of(call, "output_padding", window.size(), 0);
  Integers shape = call.integers("output_shape");
  if (shape.size() == x.rank()) shape.erase(shape.begin(), shape.begin() + 2);
  if (!shape.empty() && shape.size() != window.size()) {
    fail("expected {} entries in output_shape, but got {}", window.size(), shape);
  }
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim& length = x.dims()[i + 2];
    if (!shape.empty() || mode.starts_with("SAME")) {
      const Dim wanted = shape.empty() ? length * axis.stride : shape[i];
      const Dim total = (length - 1) * axis.stride + axis.span() + extra[i] - wanted;
      axis.before = (max_of(total, 0) + (mode == "SAME_UPPER" ? 0 : 1)) / 2;
      axis.after = total - axis.before;
    }
    axis.after = axis.after - extra[i];
  }
  return {lowering::convolve_transposed(x, weight, call.optional_input(2), window, positive(call, "group", 1))};
}

// Adds each element of each block to its place in the padded image, and then cuts the padding off.
Variables lower_col2im(Call& call) {
  const Variable columns = ranked_input(call, 0, 3, "the input");
  const Dims image = call.sizes(1);
  const WindowAxes window = read_window(call, call.fixed_integers(2));
  const int64_t count = std::ssize(window);
  if (count == 0 || window.size() != image.size()) fail("expected a block size for each axis of the image {}", image);
  Dims padded;
  Dim block = 1;
  Dim positions = 1;
  Variable places = size_value(0);  // [block..., position...]
  for (int64_t i = 0; i < count; ++i) {
    const WindowAxis& axis = window[i];
    const Dim steps = position_count(axis, image[i]);
    padded.push_back(image[i] + axis.before + axis.after);
    places = places * size_value(padded.back()) +
             lowering::along_axis(arange(axis.size) * axis.dilation, i, 2 * count) +
             lowering::along_axis(arange(steps) * axis.stride, count + i, 2 * count);
    block = block * axis.size;
    positions = positions * steps;
  }
  const Dims planes = {columns.dim(0), columns.dim(1) / block};
  const Variable blocks = reshape_agreeing(conformed(columns, 2, positions), joined(planes, places.dims()));
  Variable y = reshape(scatter_into_zeros(blocks, places, 2, element_count(padded)), joined(planes, padded));
  for (int64_t i = 0; i < count; ++i) y = slice(y, i + 2, window[i].before, window[i].before + image[i]);
  return {y};
}

Variables lower_causal_conv(Call& call) {
  const Variable x = ranked_input(call, 0, 3, "the input");
  const Variable weight = ranked_input(call, 1, 3, "the weight");
  const WindowAxis window = {.size = weight.dim(2).value(), .dilation = call.integer("dilation", 1)};
  const Type history = {x.dtype(), {x.dim(0), x.dim(1), window.span() - 1}};
  const Variable past = call.has_input(3) ? conformed(call.input(3), history.dims) : full(history, 0);
  const Variable all = conformed(concat({past, x}), 1, weight.dim(0));
  const Variable y = lowering::convolve(all, weight, call.optional_input(2), {window}, weight.dim(0).value());
  return {call.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y),
          slice(all, 2, x.dim(2), all.dim(2))};
}

const Family family("Convolution", {{"CausalConvWithState", lower_causal_conv, 27},
                                    {"Col2Im", lower_col2im, 18},
                                    {"Conv", lower_conv, 1, volumes_at_most},
                                    {"ConvTranspose", lower_conv_transpose, 1, volumes_at_most}});

}  // namespace

Dims spatial_dims(const Variable& x) {
  expect_min_rank(x, 3, "an operand with spatial axes");
  return dims_between(x.dims(), 2, x.rank());
}

Integers kernel_sizes(Call& call, const Variable& weight) {
  const Dims actual = spatial_dims(weight);
  Integers sizes;
  for (const Dim& size : actual) sizes.push_back(size.value());
  const Integers stated = call.integers("kernel_shape");
  if (!stated.empty() && stated != sizes) fail("expected the kernel_shape of {}, but got {}", weight.type(), stated);
  return sizes;
}

WindowAxes read_window(Call& call, const Integers& sizes) {
  const size_t count = sizes.size();
  const Integers strides = list_of(call, "strides", count, 1);
  const Integers dilations = list_of(call, "dilations", count, 1);
  const Integers pads = list_of(call, "pads", 2 * count, 0);
  WindowAxes window;
  for (size_t i = 0; i < count; ++i) {
    window.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
    window.back().span();  // Checks the numbers.
  }
  return window;
}

WindowAxes read_window(Call& call, const Integers& sizes, const Variable& x) {
  const Dims lengths = spatial_dims(x);
  if (lengths.size() != sizes.size())
    fail("expected a window over the spatial axes of {}, but got {}", x.type(), sizes);
  WindowAxes window = read_window(call, sizes);
  const std::string_view mode = automatic_padding(call, window);
  if (!mode.starts_with("SAME")) return window;
  const auto odd = mode == "SAME_UPPER" ? lowering::OddPadding::after : lowering::OddPadding::before;
  for (size_t i = 0; i < window.size(); ++i) window[i] = lowering::with_same_padding(window[i], lengths[i], odd);
  return window;
}

Dim position_count(const WindowAxis& window, const Dim& length) {
  return (length + window.before + window.after - window.span()) / window.stride + 1;
}

Variable convolution(Call& call, const Variable& x, const Variable& weight, const Variable& bias) {
  const WindowAxes window = read_window(call, kernel_sizes(call, weight), x);
  const int64_t groups = positive(call, "group", 1);
  return lowering::convolve(conformed(x, 1, weight.dim(1) * groups), weight, bias, window, groups);
}

}  // namespace weft::onnx_import
