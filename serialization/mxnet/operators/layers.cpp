// Products, normalizations, activations and recurrent layers.

#include <cmath>
#include <numbers>

#include "weft/graph/gradients.h"
#include "weft/graph/initializer.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/normalization.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/normalization.h"
#include "weft/serialization/lowering/recurrence.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

Variable fully_connected(const Call& call) {
  const int64_t width = call.integer("num_hidden");
  expect_rank(call[1], 2, "the weight");
  if (call[1].dim(0).known().value_or(width) != width)
    fail("num_hidden is {}, but the weight is {}", width, call[1].type());
  const Variable weight = agreed(call[1], 0, width);
  const Variable x = call.flag("flatten", true) ? as_rows(call[0]) : call[0];
  const Variable y = matmul(agreed(x, -1, weight.dim(1)), transpose(weight));
  return call.flag("no_bias") ? y : y + reshaped(call[2], {width});
}

// Weights stay float32 beside float16 data.
Results batch_normalization(const Call& call) {
  const int64_t axis = call.axis("axis", 1);
  const Variable x = agreed(move_axis(cast(call[0], call[2].dtype()), axis, 1), 1, element_count(call[2].dims()));
  const Variable scale = call.flag("fix_gamma", true) ? ones_like(call[2]) : call[1];
  const double epsilon = call.real("eps", 1e-3);
  const bool is_frozen = call.flag("use_global_stats");
  const Tracking tracking = {.epsilon = epsilon, .momentum = 1 - call.real("momentum", 0.9), .is_unbiased = false};
  const Variable y = is_frozen ? batch_norm(x, scale, call[2], call[3], call[4], epsilon)
                               : tracked_batch_norm(x, {scale, call[2], call[3], call[4]}, tracking);
  Variables outputs = {cast(move_axis(y, 1, axis), call[0].dtype())};
  if (!call.flag("output_mean_var")) return outputs;
  const BatchNormResult batch = batch_norm(x, scale, call[2], epsilon);
  const auto used = [&](const Variable& running, const Variable& own) {
    return stop_gradient(is_frozen ? running : by_mode(running, cast(own, running.dtype())));
  };
  outputs.push_back(used(call[3], batch.mean));
  outputs.push_back(rsqrt(used(call[4], batch.variance) + epsilon));
  return outputs;
}

Results layer_normalization(const Call& call) {
  const int64_t axis = call.axis("axis", -1);
  const double epsilon = call.real("eps", 1e-5);
  const Variable x = agreed(call[0], axis, element_count(call[1].dims()));
  Variables outputs = {move_axis(layer_norm(move_axis(x, axis, -1), call[1], call[2], epsilon), -1, axis)};
  if (!call.flag("output_mean_var")) return outputs;
  outputs.push_back(stop_gradient(mean(x, {axis}, true)));
  outputs.push_back(stop_gradient(sqrt(variance(x, {axis}, true) + epsilon)));
  return outputs;
}

Variable instance_normalization(const Call& call) {
  expect_min_rank(call[0], 3, "the input");
  const Variable x = agreed(call[0], 1, element_count(call[1].dims()));
  return lowering::instance_norm(x, call[1], call[2], call.real("eps", 1e-3));
}

// MXNet 1 has weights for each group, and MXNet 2 for each channel.
Variable group_normalization(const Call& call) {
  expect_min_rank(call[0], 3, "the input");
  const int64_t groups = call.integer("num_groups", 1);
  const Dim weights = element_count(call[1].dims());
  const Variable x = weights == groups ? reshaped(call[0], {call[0].dim(0), groups, -1}) : agreed(call[0], 1, weights);
  return reshaped(lowering::group_norm(x, groups, call[1], call[2], call.real("eps", 1e-5)), call[0].dims());
}

Variable l2_normalization(const Call& call) {
  const std::string_view mode = call.word("mode", {"instance", "channel", "spatial"});
  expect_min_rank(call[0], mode == "spatial" ? 3 : 2, "the input");
  Axes axes = first_axes(mode == "channel" ? 2 : call[0].rank());
  axes.erase(axes.begin(), axes.begin() + (mode == "spatial" ? 2 : 1));
  return call[0] / lowering::lp_norm(call[0], axes, 2, call.real("eps", 1e-10));
}

Variable local_response(const Call& call) {
  expect_rank(call[0], 4, "the input");
  return lowering::local_response_norm(call[0], call.integer("nsize"), call.real("alpha", 1e-4),
                                       call.real("beta", 0.75), call.real("knorm", 2));
}

Variable activation(const Call& call) {
  const Variable& x = call[0];
  const std::string_view type = call.string("act_type");
  call.word("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"});
  if (type == "relu") return relu(x);
  if (type == "sigmoid") return sigmoid(x);
  if (type == "tanh") return tanh(x);
  if (type == "softrelu") return softplus(x);
  if (type == "softsign") return lowering::softsign(x);
  return type == "mish" ? x * tanh(softplus(x)) : -softplus(-x);
}

Variable parametric_relu(const Variable& x, const Variable& gamma) {
  const bool is_per_channel = gamma.rank() == 1 && x.rank() > 1;
  const Variables operands = broadcasting({x, is_per_channel ? lowering::along_axis(gamma, 1, x.rank()) : gamma});
  return lowering::prelu(operands[0], operands[1]);
}

Variable leaky_activation(const Call& call) {
  const Variable& x = call[0];
  const std::string_view type =
      call.word("act_type", {"leaky", "prelu", "elu", "selu", "gelu", "gelu_erf", "gelu_tanh", "rrelu"});
  if (type == "leaky") return leaky_relu(x, call.real("slope", 0.25));
  if (type == "prelu") return parametric_relu(x, call[1]);
  if (type == "elu") return elu(x, call.real("slope", 0.25));
  if (type == "selu") return lowering::selu(x);
  if (type == "gelu_tanh") {
    return x * sigmoid((x + x * square(x) * 0.044715) * (2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  }
  if (type != "rrelu") return gelu(x);
  const double low = call.real("lower_bound", 0.125);
  const double high = call.real("upper_bound", 0.334);
  return by_mode(leaky_relu(x, (low + high) / 2), lowering::prelu(x, random_uniform(x.type()) * (high - low) + low));
}

Variable dropping(const Call& call) {
  const Variable& x = call[0];
  const double rate = call.real("p", 0.5);
  if (!(rate >= 0 && rate <= 1)) fail("expected p in [0, 1], but got {}", rate);
  if (rate == 0) return x;
  Dims mask = x.dims();
  for (const int64_t axis : call.integers("axes")) mask[normalize_axis(axis, x.rank())] = 1;
  const Variable y = rate == 1 ? zeros_like(x) : where(random_stream(mask, next_seed()) >= rate, x / (1 - rate), 0);
  return call.word("mode", {"training", "always"}) == "always" ? y : by_mode(x, y);
}

Variable logits_of(const Call& call) {
  const Variable x = cast(call[0], call.dtype("dtype", call[0].dtype()));
  const double temperature = call.real("temperature", 1);
  return temperature == 1 ? x : x / temperature;
}

Variable softmax_within_lengths(const Call& call) {
  const int64_t axis = call.axis("axis", -1);
  const Variable x = logits_of(call);
  if (!call.flag("use_length")) return softmax(x, axis);
  Dims rows = x.dims();
  rows.erase(rows.begin() + axis);
  const Variable lengths = unsqueeze(cast(agreed(call[1], rows), i64), axis);
  const Variable position = lowering::along_axis(arange(x.dim(axis)), axis, x.rank());
  // An empty row keeps one logit, so that neither it nor its gradient is NaN.
  return where(position < lengths, softmax(where(position < maximum(lengths, 1), x, -HUGE_VAL), axis), 0);
}

Variable softmax_of_negated(const Call& call) { return softmax(-logits_of(call), call.axis("axis", -1)); }
Variable logarithmic_softmax(const Call& call) { return log_softmax(logits_of(call), call.axis("axis", -1)); }

Variable softmax_activation(const Call& call) {
  return softmax(call[0], call.word("mode", {"instance", "channel"}) == "channel" ? 1 : -1);
}

lowering::StackOptions stack_options(const Call& call) {
  using lowering::CellKind;
  const std::string_view mode = call.string("mode");
  call.word("mode", {"rnn_relu", "rnn_tanh", "lstm", "gru"});
  lowering::StackOptions options = {.width = call.integer("state_size"),
                                    .layers = call.integer("num_layers"),
                                    .bidirectional = call.flag("bidirectional"),
                                    .projection = call.integer("projection_size", 0),
                                    .dropout = call.real("p", 0)};
  options.cell.kind = mode == "lstm" ? CellKind::lstm : mode == "gru" ? CellKind::gru : CellKind::rnn;
  if (mode == "rnn_relu") options.cell.candidate = [](const Variable& x) { return relu(x); };
  if (call.has("lstm_state_clip_min") || call.has("lstm_state_clip_max")) {
    options.cell.cell_range = {call.real("lstm_state_clip_min"), call.real("lstm_state_clip_max")};
  }
  return options;
}

// What the number of weights leaves for the first layer's input matrices.
Dim input_width(const lowering::StackOptions& options, const Dim& weights) {
  const int64_t directions = options.bidirectional ? 2 : 1;
  const Dim rows = Dim(options.width) * lowering::gate_count(options.cell.kind);
  const Dim out = options.projection > 0 ? options.projection : options.width;
  const Dim of_each_cell = rows * (out + 2) + Dim(options.projection) * options.width;
  const Dim others = of_each_cell * options.layers + rows * out * directions * (Dim(options.layers) - 1);
  return (weights / directions - others) / rows;
}

Results recurrent(const Call& call) {
  const lowering::StackOptions options = stack_options(call);
  expect_rank(call[0], 3, "the input");
  // These name the axes of an input whose shape is inferred.
  if (call[0].dim(0).is_open()) unify(call[0].dim(0), "time");
  if (call[0].dim(1).is_open()) unify(call[0].dim(1), "batch");
  const Variable x = agreed(call[0], 2, input_width(options, element_count(call[1].dims())));
  const Dim cells = Dim(options.layers) * (options.bidirectional ? 2 : 1);
  Variables states = {agreed(call[2], {cells, x.dim(1), options.projection > 0 ? options.projection : options.width})};
  if (options.cell.kind == lowering::CellKind::lstm)
    states.push_back(agreed(call[3], {cells, x.dim(1), options.width}));
  const Variable lengths =
      call.flag("use_sequence_length") ? cast(agreed(call[states.size() + 2], {x.dim(1)}), i64) : Variable();
  ScanResult result = lowering::recur_stack(x, call[1], options, states, lengths);
  if (!call.flag("state_outputs")) return result.outputs;
  result.states.insert(result.states.begin(), result.outputs[0]);
  return result.states;
}

// `x` is [time, batch, heads * 3 * width]. Gives its queries, keys or values as [batch * heads, time, width].
Variable interleaved_part(const Call& call, int64_t part) {
  const Variable& x = call[0];
  expect_rank(x, 3, "the input");
  const Variable parts = reshaped(x, {x.dim(0), x.dim(1) * call.integer("heads"), 3, -1});
  return transpose(squeeze(slice(parts, 2, part, part + 1), 2), {1, 0, 2});
}

Variable attention_scores(const Call& call) {
  const Variable queries = interleaved_part(call, 0);
  return matmul(queries * rsqrt(size_value(queries.dim(2), queries.dtype())), transpose(interleaved_part(call, 1)));
}

Variable attended_values(const Call& call) {
  const Variable values = interleaved_part(call, 2);
  const Variable y = matmul(agreed(call[1], {values.dim(0), values.dim(1), values.dim(1)}), values);
  return reshaped(transpose(y, {1, 0, 2}), {call[0].dim(0), call[0].dim(1), -1});
}

}  // namespace

void add_layers(Table& table) {
  table.add("FullyConnected _npx_fully_connected", {fully_connected, "xww"});
  table.add("BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm _npx_batch_norm",
            {batch_normalization, "xwwss"});
  table.add("LayerNorm _npx_layer_norm", {layer_normalization, "xww"});
  table.add("InstanceNorm _npx_instance_norm", {instance_normalization, "xww"});
  table.add("GroupNorm _npx_group_norm", {group_normalization, "xww"});
  table.add("L2Normalization", {l2_normalization});
  table.add("LRN", {local_response});
  table.add("Activation _npx_activation", {activation});
  table.add("LeakyReLU _npx_leaky_relu", {leaky_activation, "xw"});
  table.add("Dropout _npx_dropout", {dropping});
  table.add("softmax _npx_softmax", {softmax_within_lengths, "xi"});
  table.add("softmin", {softmax_of_negated});
  table.add("log_softmax _npx_log_softmax", {logarithmic_softmax});
  table.add("SoftmaxActivation", {softmax_activation});
  table.add("RNN _npx_rnn", {recurrent, "xw"});
  table.add("_contrib_interleaved_matmul_selfatt_qk", {attention_scores});
  table.add("_contrib_interleaved_matmul_selfatt_valatt", {attended_values});
}

}  // namespace weft::mxnet
