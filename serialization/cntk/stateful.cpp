// Operators that keep state or draw random numbers.

#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/normalization.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/call.h"

namespace weft::cntk {
namespace {

// An operand in its own dtype. One that the operator writes to is a Parameter.
const Variable& stored(const Call& call, size_t index) {
  const auto value = call.lowering.values.find(call.vertex.inputs[index]);
  if (value == call.lowering.values.end() || value->second.has_rows) {
    fail("expected input {} to have no dynamic axis", index);
  }
  return value->second.data;
}

Variable updating(const Variable& y, const Variable& state, const Variable& next) {
  if (state.kind() != Variable::Kind::parameter) return y;
  return with_update(y, state, reshape(cast(next, state.dtype()), state.dims()));
}

// The weight in the running statistics of a batch of `count` samples, after `seen` others, of which there may be none.
Variable weight_of_batch(const Variable& count, const Variable& seen, double time_constant) {
  if (time_constant == 0 || (time_constant < 0 && !seen)) return ones_like(count);
  if (time_constant < 0) return count / maximum(count + seen, 1);
  const Variable weight = -expm1(count * (-1 / time_constant));
  return seen ? where(seen > 0, weight, 1) : weight;
}

Results normalize_batch(const Call& call) {
  enum : uint8_t { scale = 1, bias, mean, variance, samples_seen };
  const Samples& operand = call[0];
  const DType dtype = stored(call, scale).dtype() == f32 && call.dtype() == f16 ? f32 : call.dtype();
  const auto vector = [&](size_t index) {
    const Variable& value = stored(call, index);
    return reshape(cast(value, dtype), {element_count(value.dims())});
  };
  const Dim channels = vector(scale).dim(0);
  Dims sample = operand.sample_dims();
  if (!call.attributes["spatial"].flag()) {
    sample = {channels};
  } else if (sample.empty() || sample[0] != channels) {
    if (channels == 0) fail("expected a scale with elements");
    sample = {channels, element_count(sample) / channels};
  }
  const Variable x = cast(operand.reshaped(sample).rows(), dtype);
  const double epsilon = call.attributes["epsilon"].number();
  Variable y = batch_norm(x, vector(scale), vector(bias), vector(mean), vector(variance), epsilon);

  if (!std::isinf(call.attributes["blendTimeConstant"].number())) {
    const BatchNormResult batch = batch_norm(x, vector(scale), vector(bias), epsilon);
    const DType wide = batch.mean.dtype();
    const Variable rows = size_value(x.dim(0), wide);
    const Variable values = size_value(x.dim(0) * element_count(dims_between(x.dims(), 2, x.rank())), wide);
    // Files before version 4 do not count the samples.
    const Variable seen =
        call.operands.size() > samples_seen ? cast(reshape(stored(call, samples_seen), {}), wide) : Variable();
    const Variable weight = weight_of_batch(rows, seen, call.attributes["normalizationTimeConstant"].number());
    // A batch too small to estimate a statistic leaves it as it is.
    const auto track = [&](const Variable& result, size_t index, const Variable& estimate, int least_count) {
      const Variable running = widen(vector(index));
      return updating(result, stored(call, index),
                      where(values >= least_count, running * (1 - weight) + estimate * weight, running));
    };
    Variable trained = track(batch.y, mean, batch.mean, 1);
    trained = track(trained, variance, batch.variance * (values / (values - 1)), 2);
    if (seen) trained = updating(trained, stored(call, samples_seen), seen + rows);
    y = by_mode(y, trained);
  }
  const Samples result = operand.with(cast(operand.has_rows ? y : squeeze(y, 0), call.dtype()));
  return {result.reshaped(operand.sample_dims())};
}

Results assign(const Call& call) {
  if (stored(call, 0).kind() != Variable::Kind::parameter || call[1].has_rows) {
    fail("expected a weight, and a value with no dynamic axis");
  }
  const Variable value = stop_gradient(call[1].data);
  return {{updating(value, stored(call, 0), value)}};
}

Results drop_out(const Call& call) {
  return {call[0].with(dropout(call[0].data, call.attributes["dropoutRate"].number()))};
}

Variable draws(const std::string& kind, const std::vector<Item>& arguments, const Type& type) {
  if (arguments.size() != (kind == "bernoulli" ? 1 : 2)) fail("it has {} arguments for {}", arguments.size(), kind);
  const double first = arguments[0].number();
  if (kind == "bernoulli") return cast(random_uniform(type) < first, type.dtype);
  const double second = arguments[1].number();
  if (kind == "uniform") return random_uniform(type) * (second - first) + first;
  if (kind == "normal") return random_normal(type) * second + first;
  if (kind != "gumbel") fail("the distribution \"{}\" is unknown", kind);
  // A draw of 0 would give an infinity.
  return first - log(-log(maximum(random_uniform(type), 0x1p-24))) * second;
}

Results draw(const Call& call) {
  const auto drawn = [&](const Type& type) {
    return draws(call.attributes["randomDistributionType"].text(), call.attributes["randomDistributionArgs"].items(),
                 type);
  };
  if (call.operands.empty()) {
    const Sizes& sizes = call.attributes["newShape"].sizes();
    return {{drawn({dtype_of_code(call.attributes["newDataType"].integer()), {sizes.rbegin(), sizes.rend()}})}};
  }
  const Samples& like = call[0];
  const Variable y = drawn(like.data.type());
  // A value on a sequence axis must depend on what made that axis.
  if (!like.is_sequence()) return {like.with(y)};
  return {like.with(y + Samples{scalar(0, y.dtype())}.at_rank(like.rank()).laid_over(like).data)};
}

}  // namespace

Operators stateful_operators() {
  return {
      {"BatchNormalization", 5, 6, normalize_batch},
      {"Assign", 2, 2, assign},
      {"Dropout", 1, 1, drop_out},
      {"RandomDistribution", 0, 1, draw},
  };
}

}  // namespace weft::cntk
