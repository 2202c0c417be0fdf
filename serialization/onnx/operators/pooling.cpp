#include <algorithm>

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/operators/convolution.h"

namespace weft::onnx_import {
namespace {

struct Pooling {
  explicit Pooling(Call& call)
      : x(call.input(0)),
        window(read_window(call, call.integers("kernel_shape"), x)),
        rounding(call.flag("ceil_mode") ? lowering::Rounding::up_from_inside : lowering::Rounding::down) {}

  Variable x;
  lowering::WindowAxes window;
  lowering::Rounding rounding;
};

// The number of each element of `x`. Within a plane, they may be counted with the first spatial axis the fastest.
Variable element_numbers(const Variable& x, bool is_column_major) {
  Axes order = first_axes(x.rank());
  Dims dims = x.dims();
  if (is_column_major) {
    std::reverse(order.begin() + 2, order.end());
    std::reverse(dims.begin() + 2, dims.end());
  }
  return transpose(reshape(arange(element_count(dims)), dims), order);
}

Variables lower_max_pool(Call& call) {
  const auto [x, window, rounding] = Pooling(call);
  const bool is_column_major = call.flag("storage_order");
  Variables results = {lowering::pool_max(x, window, rounding)};
  if (call.wants_output(1)) {
    results.push_back(lowering::pick_at_maxima(element_numbers(x, is_column_major), x, window, rounding));
  }
  return results;
}

Variables lower_average_pool(Call& call) {
  const auto [x, window, rounding] = Pooling(call);
  return {lowering::pool_average(x, window, rounding, call.flag("count_include_pad"))};
}

Variables lower_lp_pool(Call& call) {
  const auto [x, window, rounding] = Pooling(call);
  return {lowering::pool_lp(x, window, rounding, static_cast<double>(positive(call, "p", 2)))};
}

// Reduces in the layout of the convolution that usually comes before.
template <class Reduction>
Variables pooled_globally(Call& call, const Reduction& reduction) {
  const Variable x = call.input(0);
  expect_min_rank(x, 2, "X");
  Axes axes = axes_from(x, 1);
  axes.pop_back();
  return {channels_first(reduction(channels_last(x), axes))};
}

Variables lower_global_average(Call& call) {
  return pooled_globally(call, [](const Variable& x, const Axes& axes) { return mean(x, axes, true); });
}

Variables lower_global_max(Call& call) {
  return pooled_globally(call, [](const Variable& x, const Axes& axes) { return max(x, axes, true); });
}

Variables lower_global_lp(Call& call) {
  const auto p = static_cast<double>(positive(call, "p", 2));
  return pooled_globally(call, [&](const Variable& x, const Axes& axes) { return lowering::lp_norm(x, axes, p); });
}

Variables lower_max_unpool(Call& call) {
  const Variable x = call.input(0);
  const Dims lengths = spatial_dims(x);
  const lowering::WindowAxes window = read_window(call, call.integers("kernel_shape"));
  if (window.size() != lengths.size()) fail("expected a kernel_shape for the spatial axes of {}", x.type());
  Dims dims = {x.dim(0), x.dim(1)};
  for (size_t i = 0; i < window.size(); ++i) {
    dims.push_back((lengths[i] - 1) * window[i].stride + window[i].span() - window[i].before - window[i].after);
  }
  // ONNX 1.21 counts the indices in the window's shape, and ONNX Runtime in the given one.
  const Dims given = call.has_input(2) ? call.sizes(2) : dims;
  const auto may_agree = [](const Dim& a, const Dim& b) { return (a - b).known().value_or(0) == 0; };
  if (!std::ranges::equal(given, dims, may_agree)) {
    fail("the indices are ambiguous for the output_shape {}, where the window gives {}", given, dims);
  }
  const Variable places = conformed(call.input(1), x.dims());
  return {conformed(reshape(scatter(full({x.dtype(), {element_count(dims)}}, 0), places, x), dims), given)};
}

const Family family("Pooling", {{"AveragePool", lower_average_pool, 1, volumes_at_most},
                                {"GlobalAveragePool", lower_global_average},
                                {"GlobalLpPool", lower_global_lp},
                                {"GlobalMaxPool", lower_global_max},
                                {"LpPool", lower_lp_pool, 1, volumes_at_most},
                                {"MaxPool", lower_max_pool, 1, volumes_at_most},
                                {"MaxUnpool", lower_max_unpool, 9, "An `output_shape` other than the window's"}});

}  // namespace
}  // namespace weft::onnx_import
