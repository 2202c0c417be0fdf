#include <cmath>

#include "weft/kernels/reference/table.h"
#include "weft/kernels/reference/windows.h"

namespace weft::reference {
namespace {

bool is_max(const Node& node) { return node.attributes.text("kind") == "max"; }

// Pooling and its gradient move values along the same links, in opposite directions. These two call
// `link(index in x, index in y, divisor)` for each.
template <class Link>
void for_each_maximum(const Node& node, const Tensor& x, const Shape& y, const Link& link) {
  const int64_t channels = y.back();
  const Tensor wide = x.cast(f64);
  const auto* xs = wide.data<const double>();
  for_each_window(Window::from(node.attributes), x.shape(), y, [&](int64_t y_position, std::span<const Tap> taps) {
    if (taps.empty()) return;
    for (int64_t channel = 0; channel < channels; ++channel) {
      int64_t best = taps[0].x_position * channels + channel;
      for (const Tap& tap : taps) {
        const int64_t index = tap.x_position * channels + channel;
        if (!std::isnan(xs[best]) && (std::isnan(xs[index]) || xs[index] > xs[best])) best = index;
      }
      link(best, y_position * channels + channel, 1.0);
    }
  });
}

template <class Link>
void for_each_averaged(const Node& node, const Shape& x, const Shape& y, const Link& link) {
  const int64_t channels = y.back();
  const Window window = Window::from(node.attributes);
  const bool counts_padding = node.attributes.text("kind") == "average_padded";
  for_each_window(window, x, y, [&](int64_t y_position, std::span<const Tap> taps) {
    const auto divisor = static_cast<double>(counts_padding ? element_count(window.sizes) : std::ssize(taps));
    for (const Tap& tap : taps) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        link(tap.x_position * channels + channel, y_position * channels + channel, divisor);
      }
    }
  });
}

// A window that dilation puts wholly in the padding gives minus infinity as a maximum, and otherwise 0.
void pool(const Call& call) {
  const Tensor& x = call.inputs[0];
  const Tensor values = call.inputs.back().cast(f64);
  const bool gives_maxima = is_max(call.node) && call.inputs.size() == 1;
  const Tensor result = Tensor::full(f64, call.output().shape(), gives_maxima ? -HUGE_VAL : 0);
  const auto* source = values.data<const double>();
  auto* ys = result.data<double>();
  if (is_max(call.node)) {
    for_each_maximum(call.node, x, result.shape(), [&](int64_t from, int64_t to, double) { ys[to] = source[from]; });
  } else {
    for_each_averaged(call.node, x.shape(), result.shape(),
                      [&](int64_t from, int64_t to, double divisor) { ys[to] += source[from] / divisor; });
  }
  call.store(result);
}

void pool_gradient(const Call& call) {
  const Tensor dy = call.inputs[0].cast(f64);
  const Tensor result = Tensor::zeros(f64, call.output().shape());
  const auto* source = dy.data<const double>();
  auto* dx = result.data<double>();
  const auto send_back = [&](int64_t to, int64_t from, double divisor) { dx[to] += source[from] / divisor; };
  if (is_max(call.node)) {
    for_each_maximum(call.node, call.inputs[1], dy.shape(), send_back);
  } else {
    for_each_averaged(call.node, result.shape(), dy.shape(), send_back);
  }
  call.store(result);
}

}  // namespace

Entries pooling_entries() { return {{&op::pool, pool}, {&op::pool_gradient, pool_gradient}}; }

}  // namespace weft::reference
