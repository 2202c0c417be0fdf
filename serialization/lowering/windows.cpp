#include "weft/serialization/lowering/windows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/window.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/lowering/padding.h"

namespace weft::lowering {
namespace {

const Dim& length_of(const Variable& x, size_t axis) { return x.dims()[axis + 2]; }

void expect_axes(const Variable& x, const WindowAxes& window) {
  const size_t count = spatial_rank(x.type());
  if (window.size() != count) fail("expected a window over the {} spatial axes, but got {}", count, window.size());
}

Integers each(const WindowAxes& window, int64_t WindowAxis::* member) {
  Integers values;
  for (const WindowAxis& axis : window) values.push_back(axis.*member);
  return values;
}

// ConvOptions or PoolOptions, for padding that is known.
template <class Options>
Options options_of(const WindowAxes& window) {
  Options options = {.stride = each(window, &WindowAxis::stride), .dilation = each(window, &WindowAxis::dilation)};
  options.padding = {};
  for (const WindowAxis& axis : window) {
    options.padding.values.push_back(axis.before.value());
    options.padding_after.values.push_back(axis.after.value());
  }
  return options;
}

void expect_weight(const Variable& weight, const WindowAxes& window) {
  expect_rank(weight, window.size() + 2, "the weight");
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (length_of(weight, axis) == window[axis].size) continue;
    fail("expected a weight with the window {}, but got {}", each(window, &WindowAxis::size), weight.type());
  }
}

bool has_plain_padding(const WindowAxis& axis) {
  return axis.before.known().value_or(-1) >= 0 && axis.after.known().value_or(-1) >= 0;
}

// The pooling primitive needs an element of x in every window.
bool suits_pooling(const WindowAxis& axis, const Dim& length) {
  if (!has_plain_padding(axis)) return false;
  const int64_t most = std::max(axis.before.value(), axis.after.value());
  return most == 0 || (most < axis.span() && length.known().value_or(1) >= axis.dilation);
}

// Moves the padding of one axis from the window into the result.
Variable with_stored_padding(const Variable& x, size_t axis, WindowAxis& window, double value) {
  const Variable padded = pad_constant(x, static_cast<int64_t>(axis) + 2, window.before, window.after, value);
  window.before = window.after = 0;
  return padded;
}

Variable ready_for_pooling(Variable x, WindowAxes& window, double padding) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (!suits_pooling(window[axis], length_of(x, axis))) x = with_stored_padding(x, axis, window[axis], padding);
  }
  return x;
}

WindowAxes with_overhangs(const Variable& x, WindowAxes window, Rounding rounding) {
  expect_axes(x, window);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis] = with_overhang(window[axis], length_of(x, axis), rounding);
  }
  return window;
}

// Padding counts as zeros.
Variable average_of_whole_windows(const Variable& x, WindowAxes window) {
  const Variable ready = ready_for_pooling(x, window, 0);
  return average_pool(ready, each(window, &WindowAxis::size), options_of<PoolOptions>(window));
}

}  // namespace

int64_t WindowAxis::span() const {
  if (std::min({size, stride, dilation}) < 1 ||
      std::max({size, stride, dilation}) > std::numeric_limits<int32_t>::max()) {
    fail("expected a window's size, stride and dilation to be 1 to 2^31 - 1, but got {}, {} and {}", size, stride,
         dilation);
  }
  return (size - 1) * dilation + 1;
}

WindowAxis with_position_count(WindowAxis window, const Dim& length, const Dim& count) {
  const int64_t span = window.span();
  window.after = (count - 1) * window.stride + span - length - window.before;
  // Elements that are too few for another window need not be cut off.
  if (is_negative(window.after) && window.after.value() > -window.stride) window.after = 0;
  return window;
}

WindowAxis with_same_padding(WindowAxis window, const Dim& length, OddPadding odd) {
  const int64_t span = window.span();
  const Dim count = (length - 1) / window.stride + 1;
  const Dim total = max_of((count - 1) * window.stride + span - length, 0);
  window.before = (odd == OddPadding::before ? total + 1 : total) / 2;
  return with_position_count(window, length, count);
}

WindowAxis with_overhang(const WindowAxis& window, const Dim& length, Rounding rounding) {
  const int64_t span = window.span();
  if (rounding == Rounding::down) return window;
  // Rounding up is rounding down with this much more padding, whatever the length.
  WindowAxis longer = window;
  longer.after = window.after + (window.stride - 1);
  // Padding shorter than the span starts no window. Longer padding loses only its last.
  if (rounding == Rounding::up_from_inside) longer.after = max_of(window.after - 1, min_of(longer.after, span - 1));
  if (!length.known()) return longer;
  return with_position_count(window, length, (length + longer.before + longer.after - span) / window.stride + 1);
}

Variable convolve(const Variable& x, const Variable& weight, const Variable& bias, const WindowAxes& window,
                  int64_t groups) {
  expect_axes(x, window);
  expect_weight(weight, window);
  Variable padded = x;
  WindowAxes rest = window;
  for (size_t axis = 0; axis < rest.size(); ++axis) {
    if (!has_plain_padding(rest[axis])) padded = with_stored_padding(padded, axis, rest[axis], 0);
  }
  auto options = options_of<ConvOptions>(rest);
  options.groups = groups;
  return conv(padded, weight, bias, options);
}

Variable convolve_transposed(const Variable& x, const Variable& weight, const Variable& bias, const WindowAxes& window,
                             int64_t groups) {
  expect_axes(x, window);
  expect_weight(weight, window);
  WindowAxes inner = window;
  Integers extra;
  bool is_whole = true;
  for (WindowAxis& axis : inner) {
    const int64_t after = axis.after.known().value_or(0);
    extra.push_back(after < 0 && after > -axis.stride ? -after : 0);
    axis.after = axis.after + extra.back();
    is_whole = is_whole && has_plain_padding(axis);
  }
  if (!is_whole) {
    for (WindowAxis& axis : inner) axis.before = axis.after = 0;
  }
  auto options = options_of<ConvOptions>(inner);
  options.groups = groups;
  if (is_whole) {
    options.output_padding = extra;
    return conv_transpose(x, weight, bias, options);
  }
  Variable y = conv_transpose(x, weight, options);
  for (int64_t axis = 0; axis < std::ssize(window); ++axis) {
    y = pad_constant(y, axis + 2, 0 - window[axis].before, 0 - window[axis].after);
  }
  if (!bias) return y;
  expect_type(bias, {y.dtype(), {y.dim(1)}}, "the bias");
  return y + along_axis(bias, 1, y.rank());
}

Variable pool_max(const Variable& x, const WindowAxes& window, Rounding rounding) {
  const bool is_exact_as_float = is_integer(x.dtype()) && size_of(x.dtype()) <= 4;
  const Variable floats = is_exact_as_float ? cast(x, size_of(x.dtype()) < 4 ? f32 : f64) : x;
  WindowAxes rest = with_overhangs(floats, window, rounding);
  const Variable ready = ready_for_pooling(floats, rest, -HUGE_VAL);
  return cast(max_pool(ready, each(rest, &WindowAxis::size), options_of<PoolOptions>(rest)), x.dtype());
}

Variable pick_at_maxima(const Variable& values, const Variable& x, const WindowAxes& window, Rounding rounding) {
  WindowAxes rest = with_overhangs(x, window, rounding);
  WindowAxes same = rest;
  // The primitive takes one dtype for both, and float64 holds either.
  const Variables operands = {channels_last(ready_for_pooling(cast(x, f64), rest, -HUGE_VAL)),
                              channels_last(ready_for_pooling(cast(values, f64), same, -1))};
  const Window settings = make_window(each(rest, &WindowAxis::size), options_of<PoolOptions>(rest), 1);
  const Variable picked = apply(op::pool, operands, settings.attributes().set("kind", std::string("max")));
  return cast(channels_first(picked), values.dtype());
}

Variable pool_average(const Variable& x, const WindowAxes& window, Rounding rounding, bool counts_padding) {
  const WindowAxes whole = with_overhangs(x, window, rounding);
  bool is_plain = true;
  bool overhangs = false;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    is_plain = is_plain && suits_pooling(whole[axis], length_of(x, axis));
    overhangs = overhangs || (whole[axis].after - window[axis].after).known().value_or(1) > 0;
  }
  if (counts_padding && !overhangs) return average_of_whole_windows(x, whole);
  if (!counts_padding && is_plain) {
    auto options = options_of<PoolOptions>(whole);
    options.count_padding = false;
    return average_pool(x, each(whole, &WindowAxis::size), options);
  }
  // The average of ones is the share of each window that counts.
  Dims counted = joined({1, 1}, dims_between(x.dims(), 2, x.rank()));
  WindowAxes rest = whole;
  for (size_t axis = 0; counts_padding && axis < rest.size(); ++axis) {
    counted[axis + 2] = counted[axis + 2] + window[axis].before + window[axis].after;
    rest[axis].before = 0;
    rest[axis].after = whole[axis].after - window[axis].after;
  }
  const Variable share = average_of_whole_windows(full({arithmetic_type(x.dtype()), counted}, 1), rest);
  return cast(average_of_whole_windows(widen(x), whole) / where(share > 0, share, 1), x.dtype());
}

Variable pool_sum(const Variable& x, const WindowAxes& window, Rounding rounding) {
  double size = 1;
  for (const WindowAxis& axis : window) size *= static_cast<double>(axis.size);
  return cast(average_of_whole_windows(widen(x), with_overhangs(x, window, rounding)) * size, x.dtype());
}

Variable pool_lp(const Variable& x, const WindowAxes& window, Rounding rounding, double p) {
  return cast(lp_root(pool_sum(lp_power(widen(x), p), window, rounding), p), x.dtype());
}

}  // namespace weft::lowering
