#include "weft/graph/ops/activations.h"

#include <numbers>

#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// Rounds once, at the end, for 16-bit floats.
template <Variable (*formula)(Call&, const Variable&)>
Variables activation(Call& call) {
  const Variable x = call.input(0);
  return {cast(formula(call, widen(x)), x.dtype())};
}

template <Variable (*formula)(Call&, const Variable&)>
Variables gated(Call& call) {
  const Variable x = call.input(0);
  return {cast(formula(call, widen(x)) * widen(conformed(call.input(1), x.dims())), x.dtype())};
}

template <Variable (*formula)(Call&, const Variable&)>
Variables biased(Call& call) {
  const Variable x = plus_optional(call.input(0), call.optional_input(1));
  return {cast(formula(call, widen(x)), x.dtype())};
}

Variable relu_of(Call& /*call*/, const Variable& x) { return relu(x); }
Variable sigmoid_of(Call& /*call*/, const Variable& x) { return sigmoid(x); }
Variable softplus_of(Call& /*call*/, const Variable& x) { return softplus(x); }
Variable softsign_of(Call& /*call*/, const Variable& x) { return lowering::softsign(x); }
Variable mish_of(Call& /*call*/, const Variable& x) { return x * tanh(softplus(x)); }
Variable hard_swish_of(Call& /*call*/, const Variable& x) { return x * lowering::hard_sigmoid(x, 1.0 / 6, 0.5); }
Variable exact_gelu_of(Call& /*call*/, const Variable& x) { return gelu(x); }
Variable leaky_relu_of(Call& call, const Variable& x) { return leaky_relu(x, call.real("alpha", 0.01F)); }
Variable elu_of(Call& call, const Variable& x) { return elu(x, call.real("alpha", 1)); }
Variable thresholded_relu_of(Call& call, const Variable& x) { return where(x > call.real("alpha", 1), x, 0); }
Variable swish_of(Call& call, const Variable& x) { return x * sigmoid(scaled(x, call.real("alpha", 1))); }
Variable quick_gelu_of(Call& call, const Variable& x) { return x * sigmoid(x * call.real("alpha", 1.702F)); }

// (1 + tanh(z)) / 2 is sigmoid(2 z).
Variable tanh_gelu_of(Call& /*call*/, const Variable& x) {
  constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (square(x) * (slope * 0.044715) + slope));
}

Variable gelu_of(Call& call, const Variable& x) {
  return call.choice("approximate", {"none", "tanh"}) == "tanh" ? tanh_gelu_of(call, x) : gelu(x);
}

Variable selu_of(Call& call, const Variable& x) {
  return lowering::selu(x, call.real("alpha", 1.67326319F), call.real("gamma", 1.05070102F));
}

Variable celu_of(Call& call, const Variable& x) {
  const double alpha = call.real("alpha", 1);
  return where(x > 0, x, expm1(where(x > 0, 0, x) / alpha) * alpha);
}

Variable hard_sigmoid_of(Call& call, const Variable& x) {
  return lowering::hard_sigmoid(x, call.real("alpha", 0.2F), call.real("beta", 0.5));
}

Variable shrink_of(Call& call, const Variable& x) {
  const Variable real = is_floating(x.dtype()) ? x : cast(x, f64);
  const double bias = call.real("bias", 0);
  const double threshold = call.real("lambd", 0.5);
  return where(real < -threshold, real + bias, where(real > threshold, real - bias, 0));
}

Variables lower_prelu(Call& call) {
  const Variable x = call.input(0);
  const Variable slope = call.input(1);
  const bool is_by_channel = call.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return {
      lowering::prelu(x, broadcastable_to(is_by_channel ? lowering::along_axis(slope, 1, x.rank()) : slope, x.dims()))};
}

Variable hardmax(const Operand& x, int64_t axis) { return lowering::hardmax(x, axis); }

template <Variable (*function)(const Operand&, int64_t)>
Variables over_axis(Call& call) {
  const Variable x = call.input(0);
  if (call.opset() >= 13) return {function(x, call.integer("axis", -1))};
  // Earlier versions take all the axes from `axis` on as one.
  return {reshape(function(flatten(x, call.integer("axis", 1)), -1), x.dims())};
}

const Family family("Activations", {{"Celu", activation<celu_of>, 12},
                                    {"Elu", activation<elu_of>},
                                    {"GeGLU", gated<gelu_of>, 29},
                                    {"Gelu", activation<gelu_of>, 20},
                                    {"HardSigmoid", activation<hard_sigmoid_of>},
                                    {"HardSwish", activation<hard_swish_of>, 14},
                                    {"Hardmax", over_axis<hardmax>},
                                    {"LeakyRelu", activation<leaky_relu_of>},
                                    {"LogSoftmax", over_axis<log_softmax>},
                                    {"Mish", activation<mish_of>, 18},
                                    {"PRelu", lower_prelu},
                                    {"Relu", activation<relu_of>},
                                    {"Selu", activation<selu_of>},
                                    {"Shrink", activation<shrink_of>, 9},
                                    {"Sigmoid", activation<sigmoid_of>},
                                    {"Softmax", over_axis<softmax>},
                                    {"Softplus", activation<softplus_of>},
                                    {"Softsign", activation<softsign_of>},
                                    {"SwiGLU", gated<swish_of>, 28},
                                    {"Swish", activation<swish_of>, 24},
                                    {"ThresholdedRelu", activation<thresholded_relu_of>},
                                    {"com.microsoft.BiasGelu", biased<exact_gelu_of>},
                                    {"com.microsoft.FastGelu", biased<tanh_gelu_of>},
                                    {"com.microsoft.Gelu", activation<exact_gelu_of>},
                                    {"com.microsoft.QuickGelu", activation<quick_gelu_of>}});

}  // namespace
}  // namespace weft::onnx_import
