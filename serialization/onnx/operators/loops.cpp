// Loop and Scan. Short ones are unrolled, which gives them gradients and lets their shapes change from round to round.

#include <algorithm>
#include <cmath>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/padded_scan.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

constexpr int64_t short_rounds = 32;
// For a loop that can run no other way.
constexpr int64_t max_unrolled_rounds = 4096;

struct Round {
  Variable goes_on;  // A bool scalar.
  Items states;
  Variables outputs;
};

// Lowers the body anew at each call. The index is an int64 scalar.
using Step = std::function<Round(const Variable& index, const Items& states)>;

Variable truth() { return scalar(1, boolean); }
Items items_of(const Variables& tensors) { return {tensors.begin(), tensors.end()}; }

Variables conformed_like(Variables values, const Variables& like) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Dim growth = element_count(values[i].dims()) - element_count(like[i].dims());
    if (growth != 0 && is_never_negative(growth)) {
      fail("a value grows from {} to {} in a round, so the count of rounds must be known when the model is loaded",
           like[i].type(), values[i].type());
    }
    values[i] = conformed(values[i], like[i].dims());
  }
  return values;
}

// Repeats a step while it says so, and at most `limit` times. It gives the final states, then the stacked outputs.
class Loop {
 public:
  Loop(Scope& scope, Variable limit, Variable starts, Items states, Step step)
      : scope_(scope),
        limit_(std::move(limit)),
        starts_(std::move(starts)),
        states_(std::move(states)),
        step_(std::move(step)) {}

  Items run() const {
    const auto known = [&](const Variable& x) { return scope_.sizes().known(x); };
    if (const auto limit = limit_ ? known(limit_) : std::nullopt; limit && limit->item() <= short_rounds) {
      if (auto items = unrolled(known)) return *items;
    }
    try {
      return items_of(looped());
    } catch (const Error&) {
      if (auto items = unrolled([&](const Variable& x) { return scope_.sizes().fixed(x); })) return *items;
      throw;
    }
  }

 private:
  // Nothing if `value_of` cannot tell when the loop ends.
  std::optional<Items> unrolled(const std::function<std::optional<Tensor>(const Variable&)>& value_of) const {
    const std::optional<Tensor> limit = limit_ ? value_of(limit_) : Tensor::scalar(HUGE_VAL);
    if (!limit) return std::nullopt;
    Round round{.goes_on = starts_, .states = states_};
    std::vector<Variables> outputs;
    for (int64_t index = 0; static_cast<double>(index) < limit->item(); ++index) {
      const std::optional<Tensor> goes_on = value_of(round.goes_on);
      if (!goes_on || index == max_unrolled_rounds) return std::nullopt;
      if (goes_on->item() == 0) break;
      round = step_(size_value(index), round.states);
      outputs.push_back(outputs.empty() ? round.outputs : conformed_like(round.outputs, outputs[0]));
    }
    // With no round, nothing has given the types of the outputs.
    if (outputs.empty()) return std::nullopt;
    for (size_t i = 0; i < outputs[0].size(); ++i) {
      Variables parts;
      for (const Variables& row : outputs) parts.push_back(row[i]);
      round.states.emplace_back(stack(parts));
    }
    return round.states;
  }

  // The count of rounds, then the final states.
  Variables until_it_ends(const Variables& initial) const {
    Variables results = while_loop(
        joined(Variables{starts_, size_value(0)}, initial),
        [&](const Variables& all) { return limit_ ? logical_and(all[0], all[1] < limit_) : all[0]; },
        [&](const Variables& all) {
          const Round round = step_(all[1], {all.begin() + 2, all.end()});
          return joined(Variables{round.goes_on, all[1] + 1}, conformed_like(scope_.tensors(round.states), initial));
        });
    results.erase(results.begin());
    return results;
  }

  // Outputs need their room before the loop starts, so one that may end early first runs just to count its rounds.
  Variables looped() const {
    if (std::ranges::any_of(states_, [](const Item& state) { return std::holds_alternative<Variables>(state); })) {
      fail("it carries a sequence, so its count of rounds must be known when the model is loaded");
    }
    const Variables initial = scope_.tensors(states_);
    const Round sample = step_(placeholder({}, {i64, {}}), items_of(placeholders_like(initial)));
    if (sample.outputs.empty()) {
      const Variables results = until_it_ends(initial);
      return {results.begin() + 1, results.end()};
    }
    const std::optional<Tensor> goes_on = scope_.sizes().known(sample.goes_on);
    const bool is_counted = limit_ && goes_on && goes_on->item() != 0;
    const Dim count = is_counted ? scope_.sizes().sizes(where(starts_, relu(limit_), 0))[0]
                                 : scope_.sizes().bound(until_it_ends(initial)[0]);

    Variables all = joined(Variables{size_value(0)}, initial);
    const size_t first_output = all.size();
    for (const Variable& output : sample.outputs)
      all.push_back(full({output.dtype(), {count, element_count(output.dims())}}, 0));
    all = while_loop(
        all, [&](const Variables& now) { return now[0] < size_value(count); },
        [&](const Variables& now) {
          const Round round = step_(now[0], {now.begin() + 1, now.begin() + 1 + std::ssize(initial)});
          Variables next = joined(Variables{now[0] + 1}, conformed_like(scope_.tensors(round.states), initial));
          for (const Variable& output : conformed_like(round.outputs, sample.outputs)) {
            const Variable& rows = now[next.size()];
            next.push_back(apply(op::put_rows, {rows, reshape(now[0], {1}), reshape(output, {1, rows.dim(1)})}));
          }
          return next;
        });
    for (size_t i = 0; i < sample.outputs.size(); ++i) {
      all[first_output + i] = reshape(all[first_output + i], joined(Dims{count}, sample.outputs[i].dims()));
    }
    return {all.begin() + 1, all.end()};
  }

  Scope& scope_;
  Variable limit_;  // An int64 scalar, or null.
  Variable starts_;
  Items states_;
  Step step_;
};

// The body's results from `first` on: the next states, then the outputs.
Round round_of(Scope& scope, Variable goes_on, const Items& results, size_t first, size_t state_count) {
  if (results.size() < first + state_count)
    fail("its body gives {} values, too few for {} states", results.size(), state_count);
  const auto states = results.begin() + static_cast<ptrdiff_t>(first);
  const auto outputs = states + static_cast<ptrdiff_t>(state_count);
  return {std::move(goes_on), {states, outputs}, scope.tensors({outputs, results.end()})};
}

Variables lower_loop(Call& call) {
  Scope& scope = call.scope();
  const GraphDef& body = call.graph("body");
  if (body.inputs.size() < 2 || body.outputs.empty())
    fail("its body must take an index and a condition, and give a condition");
  Items states;
  for (size_t i = 2; i < call.input_count(); ++i) states.push_back(item_input(call, i));
  const auto as_declared = [&](const Variable& x, size_t input) {
    const auto& shape = body.inputs[input].shape;
    return shape && shape->size() == 1 ? reshape(x, {1}) : x;
  };
  const Step step = [&](const Variable& index, const Items& current) {
    Items inputs = {as_declared(index, 0), as_declared(truth(), 1)};
    inputs.insert(inputs.end(), current.begin(), current.end());
    const Items results = scope.run_subgraph(body, inputs);
    return round_of(scope, reshape_agreeing(scope.tensor(results[0]), {}), results, 1, current.size());
  };
  const Variable limit = optional_scalar(call, 0);
  return give(call, Loop(scope, limit, call.has_input(1) ? scalar_input(call, 1) : truth(), states, step).run());
}

// Weft's scan is the fastest form and has a gradient, but takes only a body that treats each row of a batch on its own.
std::optional<Variables> scan_by_rows(Scope& scope, const GraphDef& body, const Variables& states,
                                      const Variables& inputs) {
  if (states.empty() || inputs[0].rank() < 2) return std::nullopt;
  if (!std::ranges::all_of(states, [&](const Variable& x) { return x.rank() > 0 && x.dim(0) == inputs[0].dim(1); })) {
    return std::nullopt;
  }
  try {
    const ScanResult result = padded_scan(inputs, states, [&](const Variables& rows, const Variables& current) {
      const Round round =
          round_of(scope, {}, scope.run_subgraph(body, items_of(joined(current, rows))), 0, current.size());
      return ScanResult{.outputs = round.outputs, .states = scope.tensors(round.states)};
    });
    return joined(result.states, result.outputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Along the first axis of `inputs`.
Variables scan_first_axis(Scope& scope, const GraphDef& body, const Variables& states, Variables inputs) {
  for (Variable& input : inputs) input = conformed(input, 0, inputs[0].dim(0));
  if (auto results = scan_by_rows(scope, body, states, inputs)) return *results;
  const Step step = [&](const Variable& index, Items arguments) {
    const std::optional<Tensor> known = scope.sizes().known(index);
    const auto position = known ? static_cast<int64_t>(known->item()) : 0;
    for (const Variable& input : inputs) {
      arguments.emplace_back(known ? picked(input, 0, position) : gather(input, index));
    }
    return round_of(scope, truth(), scope.run_subgraph(body, arguments), 0, states.size());
  };
  return scope.tensors(Loop(scope, size_value(inputs[0].dim(0)), truth(), items_of(states), step).run());
}

Integers one_for_each(Call& call, std::string_view name, size_t count) {
  Integers values = call.has(name) ? call.integers(name) : Integers(count, 0);
  if (values.size() != count) fail("the attribute \"{}\" must have {} entries, but is {}", name, count, values);
  return values;
}

Variable in_direction(const Variable& x, int64_t direction) {
  if (direction != 0 && direction != 1) fail("expected a direction of 0 or 1, but got {}", direction);
  return direction == 1 ? flip(x, 0) : x;
}

Variables scan_one(Call& call, const Variables& operands) {
  const GraphDef& body = call.graph("body");
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands))
    fail("expected 1 to {} scanned inputs, but got {}", operands.size(), count);
  const Variables states(operands.begin(), operands.end() - count);
  Variables inputs(operands.end() - count, operands.end());
  const Integers axes = one_for_each(call, "scan_input_axes", inputs.size());
  const Integers directions =
      one_for_each(call, call.opset() < 9 ? "directions" : "scan_input_directions", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = in_direction(move_axis(inputs[i], axes[i], 0), directions[i]);

  Variables results = scan_first_axis(call.scope(), body, states, inputs);
  const std::span outputs = std::span(results).subspan(states.size());
  const Integers output_axes = one_for_each(call, "scan_output_axes", outputs.size());
  const Integers output_directions = one_for_each(call, "scan_output_directions", outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = move_axis(in_direction(outputs[i], output_directions[i]), 0, output_axes[i]);
  }
  return results;
}

// In opset 8 every operand has a batch axis, which the body does not see.
Variables lower_scan(Call& call) {
  if (call.opset() >= 9) return scan_one(call, call.inputs());
  const int64_t batch = call.input(1).dim(0).value();
  if (batch < 1 || batch > short_rounds) fail("expected a batch of 1 to {}, but got {}", short_rounds, batch);
  std::vector<Variables> samples;
  for (int64_t sample = 0; sample < batch; ++sample) {
    Variables operands;
    for (size_t i = 1; i < call.input_count(); ++i) operands.push_back(picked(call.input(i), 0, sample));
    const Variables results = scan_one(call, operands);
    samples.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) samples[i].push_back(results[i]);
  }
  Variables results;
  for (const Variables& parts : samples) results.push_back(stack(parts));
  return results;
}

const Family family("Control flow",
                    {{"Loop", lower_loop, 1,
                      "Sequences, or sizes that change between rounds, if only the run knows the count"},
                     {"Scan", lower_scan, 8, "In opset 8: `sequence_lens`, and a batch that is symbolic or over 32"}});

}  // namespace
}  // namespace weft::onnx_import
