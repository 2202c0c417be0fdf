// Convolution, pooling and resizing.

#include "weft/serialization/lowering/windows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/lowering/resizing.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

using lowering::Rounding;
using lowering::WindowAxes;
using lowering::WindowAxis;

bool is_channels_last(const Call& call) {
  return call.word("layout", {"NCHW", "NCW", "NCDHW", "NWC", "NHWC", "NDHWC"}).ends_with('C');
}

// From the node's layout, which a convolution's weight shares, to channels first; and back.
Variable from_layout(const Call& call, const Variable& x) { return is_channels_last(call) ? channels_first(x) : x; }
Variable to_layout(const Call& call, const Variable& y) { return is_channels_last(call) ? channels_last(y) : y; }

WindowAxes window_of(const Call& call) {
  const Integers kernel = call.integers("kernel");
  if (kernel.empty() || kernel.size() > 3) fail("expected a kernel of 1 to 3 axes, but got {}", kernel);
  expect_rank(call[0], kernel.size() + 2, "the input");
  const Integers stride = call.each("stride", kernel.size(), 1);
  const Integers dilation = call.each("dilate", kernel.size(), 1);
  const Integers padding = call.each("pad", kernel.size(), 0);
  WindowAxes window;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    if (padding[axis] < 0) fail("expected no negative padding, but got {}", padding);
    window.push_back({kernel[axis], stride[axis], dilation[axis], padding[axis], padding[axis]});
  }
  return window;
}

Variable checked_filters(const Call& call, const Variable& y) {
  if (y.dim(1) != call.integer("num_filter")) {
    fail("num_filter is {}, but the weight {} gives {}", call.integer("num_filter"), call[1].type(), y.dim(1));
  }
  return to_layout(call, y);
}

Variable convolution(const Call& call) {
  const WindowAxes window = window_of(call);
  const int64_t groups = call.integer("num_group", 1);
  const Variable weight = from_layout(call, call[1]);
  const Variable x = agreed(from_layout(call, call[0]), 1, weight.dim(1) * groups);
  const Variable bias = call.flag("no_bias") ? Variable() : call[2];
  return checked_filters(call, lowering::convolve(x, weight, bias, window, groups));
}

Variable deconvolution(const Call& call) {
  WindowAxes window = window_of(call);
  const Variable weight = from_layout(call, call[1]);
  const Variable x = agreed(from_layout(call, call[0]), 1, weight.dim(0));
  const Integers extra = call.each("adj", window.size(), 0);
  const bool has_target = std::ranges::any_of(call.integers("target_shape"), [](int64_t size) { return size != 0; });
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.after = axis.after - extra[i];
    if (!has_target) continue;
    const Dim excess = (x.dims()[i + 2] - 1) * axis.stride + axis.span() - call.each("target_shape", window.size())[i];
    if (is_negative(excess)) fail("the target shape {} is too large for {}", call.integers("target_shape"), x.type());
    axis.after = excess / 2;
    axis.before = excess - axis.after;
  }
  const Variable bias = call.flag("no_bias", true) ? Variable() : call[2];
  return checked_filters(call, lowering::convolve_transposed(x, weight, bias, window, call.integer("num_group", 1)));
}

std::string_view pool_type(const Call& call) { return call.word("pool_type", {"max", "avg", "sum", "lp"}); }

// Unlike a norm, it keeps the signs for an odd p.
template <class Sum>
Variable pool_powers(const Call& call, const Variable& x, const Sum& sum_windows) {
  const std::string_view p = call.word("p_value", {"1", "2", "3"});
  if (call.integer("p_value") == 1) return sum_windows(x);
  if (p == "2") return lowering::lp_root(sum_windows(square(x)), 2);
  const Variable total = sum_windows(x * square(x));
  return sign(total) * lowering::lp_root(abs(total), 3);
}

Variable pool_globally(const Call& call, const Variable& x) {
  expect_min_rank(x, 3, "the input");
  Axes axes = first_axes(x.rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  const std::string_view type = pool_type(call);
  if (type == "avg") return mean(x, axes, true);
  if (type == "sum") return sum(x, axes, true);
  if (type == "max") return max(x, axes, true);
  return pool_powers(call, x, [&](const Variable& powers) { return sum(powers, axes, true); });
}

Variable pool_windows(const Call& call, const Variable& x) {
  WindowAxes window = window_of(call);
  const std::string_view convention = call.word("pooling_convention", {"valid", "full", "same"});
  const bool is_early = call.dialect().pooling_rounds_up && !call.has("pooling_convention");
  // The early rule is "full" less any window that starts beyond the padding, which takes a stride above the size.
  const bool can_skip = std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.stride > axis.size; });
  const Rounding early = can_skip ? Rounding::up_from_inside : Rounding::up;
  const Rounding rounding = is_early ? early : convention == "full" ? Rounding::up : Rounding::down;
  if (convention == "same") {
    if (window.size() != 1 || window[0].before != 0) fail("the convention \"same\" is for one axis without padding");
    const int64_t stride = std::max<int64_t>(window[0].stride, 1);
    window[0] = lowering::with_position_count(window[0], x.dim(2), (x.dim(2) - 1) / stride + 1);
  }
  const std::string_view type = pool_type(call);
  if (type == "avg") return lowering::pool_average(x, window, rounding, call.flag("count_include_pad", true));
  if (type == "sum") return lowering::pool_sum(x, window, rounding);
  if (type == "lp") {
    return pool_powers(call, x, [&](const Variable& powers) { return lowering::pool_sum(powers, window, rounding); });
  }
  const Variable y = lowering::pool_max(x, window, rounding);
  // A last window may miss the input, and then holds the lowest finite number.
  const auto can_miss = [](const WindowAxis& axis) { return axis.after.value() > axis.size - axis.stride; };
  const bool may_be_empty = convention == "full" && x.dtype() == f32 && std::ranges::any_of(window, can_miss);
  return may_be_empty ? maximum(y, std::numeric_limits<float>::lowest()) : y;
}

Variable pooling(const Call& call) {
  const Variable x = from_layout(call, call[0]);
  return to_layout(call, call.flag("global_pool") ? pool_globally(call, x) : pool_windows(call, x));
}

// Its padding is zeros even for a maximum, and an average always divides by the whole window.
Variable first_pooling(const Call& call) {
  if (call.flag("global_pool")) return pooling(call);
  WindowAxes window = window_of(call);
  const Rounding rounding =
      call.word("pooling_convention", {"valid", "full"}) == "full" ? Rounding::up : Rounding::down;
  Variable x = call[0];
  double area = 1;
  for (int64_t i = 0; i < std::ssize(window); ++i) {
    x = pad(x, i + 2, std::exchange(window[i].before, 0), std::exchange(window[i].after, 0));
    area *= static_cast<double>(window[i].size);
  }
  const std::string_view type = call.word("pool_type", {"max", "avg", "sum"});
  if (type == "max") return lowering::pool_max(x, window, rounding);
  return lowering::pool_sum(x, window, rounding) / (type == "avg" ? area : 1);
}

Variable adaptive_average(const Variable& x, int64_t axis, int64_t cells) {
  if (cells < 1) fail("expected an output size of 1 or more, but got {}", cells);
  if (cells == 1) return mean(x, {axis}, true);
  // A pixel is in a cell if their extents overlap, both in units of 1 / (length * cells).
  const Variable length = size_value(x.dim(axis));
  const Variable pixel = unsqueeze(arange(x.dim(axis)) * cells, 1);
  const Variable cell = arange(cells) * length;
  const Variable members = cast(logical_and(pixel + cells > cell, pixel < cell + length), x.dtype());
  return move_axis(matmul(move_axis(x, axis, -1), members / sum(members, {0})), -1, axis);
}

Variable adaptive_pooling(const Call& call) {
  expect_rank(call[0], 4, "the input");
  const Integers size = call.integers("output_size", {1});
  return adaptive_average(adaptive_average(call[0], 3, size.back()), 2, size.front());
}

Variable upsample_bilinear(const Call& call, int64_t scale) {
  const WindowAxis axis = {(Dim(scale) * 2).value() - scale % 2, scale, 1, scale / 2, scale / 2};
  const int64_t groups = call.integer("num_filter");
  const Variable weight = agreed(call[1], {groups, 1, axis.size, axis.size});
  return lowering::convolve_transposed(agreed(call[0], 1, groups), weight, {}, {axis, axis}, groups);
}

Variable upsampling(const Call& call) {
  const int64_t scale = call.integer("scale");
  if (scale < 1) fail("expected a scale of 1 or more, but got {}", scale);
  expect_rank(call[0], 4, "the input");
  if (call.word("sample_type", {"nearest", "bilinear"}) == "bilinear") return upsample_bilinear(call, scale);
  Variables parts;
  for (const Variable& x : call.inputs()) {
    expect_rank(x, 4, "each input");
    const Dim repeats = call[0].dim(2) * scale / x.dim(2);
    parts.push_back(lowering::repeat_elements(lowering::repeat_elements(x, 3, repeats), 2, repeats));
  }
  if (call.word("multi_input_mode", {"concat", "sum"}) == "concat") return concat(same_sized(parts, 1), 1);
  return sum_of(parts);
}

// Truncated, after a product in float32.
Dim scaled_size(const Dim& size, double scale) {
  constexpr int64_t denominator = 1024;
  if (!(scale > 0 && scale < denominator)) fail("expected a scale between 0 and {}, but got {}", denominator, scale);
  if (const auto number = size.known(); number && *number <= INT32_MAX) {
    return static_cast<int64_t>(static_cast<float>(*number) * static_cast<float>(scale));
  }
  const double numerator = scale * denominator;
  if (numerator != std::floor(numerator)) fail("a scale of {} needs a fixed size, but got {}", scale, size);
  return size * static_cast<int64_t>(numerator) / denominator;
}

Dim resized_length(const Call& call, int64_t axis) {
  const std::string_view mode =
      call.word("mode", {"size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"});
  const Dim& length = call[0].dim(axis);
  Dim even = length / 2 * 2;
  const char* scale = axis == 2 ? "scale_height" : "scale_width";
  if (mode == "like") return call[1].dim(axis);
  if (mode == "odd_scale") return scaled_size(even, call.real(scale)) + (length - even);
  if (mode == "to_even_down") return even;
  if (mode == "to_even_up") return (length + 1) / 2 * 2;
  if (mode == "to_odd_down") return (length - 1) / 2 * 2 + 1;
  if (mode == "to_odd_up") return even + 1;
  return call.has(scale) ? scaled_size(length, call.real(scale)) : call.integer(axis == 2 ? "height" : "width", 1);
}

Variable bilinear_resize(const Call& call) {
  Variable y = call[0];
  expect_rank(y, 4, "the input");
  for (const int64_t axis : {3, 2}) {
    y = lowering::resize_linear(y, axis, resized_length(call, axis), call.flag("align_corners", true));
  }
  return y;
}

Variable depth_to_space(const Call& call) {
  const int64_t block = call.integer("block_size");
  const Dim pixels = Dim(block) * block;
  return lowering::depth_to_space(agreed(call[0], 1, call[0].dim(1) / pixels * pixels), block);
}

Variable space_to_depth(const Call& call) { return lowering::space_to_depth(call[0], call.integer("block_size")); }

}  // namespace

void add_windows(Table& table) {
  table.add("Convolution Convolution_v1 _npx_convolution", {convolution, "xww"});
  table.add("Deconvolution _npx_deconvolution", {deconvolution, "xww"});
  table.add("Pooling _npx_pooling", {pooling});
  table.add("Pooling_v1", {first_pooling});
  table.add("_contrib_AdaptiveAvgPooling2D", {adaptive_pooling});
  table.add("UpSampling", {upsampling});
  table.add("_contrib_BilinearResize2D", {bilinear_resize});
  table.add("depth_to_space", {depth_to_space});
  table.add("space_to_depth", {space_to_depth});
}

}  // namespace weft::mxnet
