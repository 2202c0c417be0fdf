#include "weft/kernels/reference/table.h"
#include "weft/kernels/reference/windows.h"

namespace weft::reference {
namespace {

// A convolution and its two gradients add up the same products, each into another of the three float64 tensors. This
// calls `add(x, weight, y)` with the elements of each product. Padding takes no part, so it cannot make a NaN.
template <class Add>
void for_each_product(const Node& node, const Tensor& x, const Tensor& weight, const Tensor& y, const Add& add) {
  const Window window = Window::from(node.attributes);
  const int64_t places = element_count(window.sizes);
  const int64_t in = x.shape().back();
  const int64_t out = y.shape().back();
  const int64_t group_in = weight.shape()[1];
  const int64_t group_out = out / node.attributes.integer("groups");
  auto* xs = x.data<double>();
  auto* weights = weight.data<double>();
  auto* ys = y.data<double>();
  for_each_window(window, x.shape(), y.shape(), [&](int64_t y_position, std::span<const Tap> taps) {
    for (int64_t o = 0; o < out; ++o) {
      const int64_t first_in = o / group_out * group_in;
      for (int64_t i = 0; i < group_in; ++i) {
        for (const Tap& tap : taps) {
          add(xs[tap.x_position * in + first_in + i], weights[(o * group_in + i) * places + tap.place],
              ys[y_position * out + o]);
        }
      }
    }
  });
}

void conv(const Call& call) {
  const Tensor result = Tensor::zeros(f64, call.output().shape());
  for_each_product(call.node, call.inputs[0].cast(f64), call.inputs[1].cast(f64), result,
                   [](double x, double weight, double& y) { y += x * weight; });
  call.store(result);
}

void conv_data_gradient(const Call& call) {
  const Tensor result = Tensor::zeros(f64, call.output().shape());
  for_each_product(call.node, result, call.inputs[1].cast(f64), call.inputs[0].cast(f64),
                   [](double& dx, double weight, double dy) { dx += dy * weight; });
  call.store(result);
}

void conv_weight_gradient(const Call& call) {
  const Tensor result = Tensor::zeros(f64, call.output().shape());
  for_each_product(call.node, call.inputs[0].cast(f64), result, call.inputs[1].cast(f64),
                   [](double x, double& dweight, double dy) { dweight += x * dy; });
  call.store(result);
}

}  // namespace

Entries convolution_entries() {
  return {{&op::conv, conv},
          {&op::conv_data_gradient, conv_data_gradient},
          {&op::conv_weight_gradient, conv_weight_gradient}};
}

}  // namespace weft::reference
