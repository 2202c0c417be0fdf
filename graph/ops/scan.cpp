#include "weft/graph/ops/scan.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/padded_scan.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/step_rows.h"
#include "weft/graph/ops/time_major_scan.h"

namespace weft {
namespace {

// From the caller's order to the one that `op::scan` works in, and back.
class Reordering {
 public:
  // `places` is the new position of each row.
  explicit Reordering(const Variable& places)
      : places_(places), sources_(scatter_into_zeros(arange(places.dim(0)), places, 0, places.dim(0))) {}

  Variable apply(const Variable& x) const { return permuted(x, sources_, places_); }
  Variable undo(const Variable& x) const { return permuted(x, places_, sources_); }

 private:
  Variable places_;
  Variable sources_;
};

// `ranks` is the place of each sequence among those sorted by length.
Variable time_major_places(const Segmentation& axis, const Variable& ranks) {
  const Variable steps = axis.positions();
  const Variable rows_of_steps = scatter_into_zeros(ones_like(steps), steps, 0, axis.tokens());
  return gather(cumsum(rows_of_steps) - rows_of_steps, steps) + axis.spread(ranks);
}

Segmentation shared_axis(const Variables& inputs, Location location) {
  const CallSite site("scan", location);
  if (inputs.empty()) reject("expected at least one input, but got none");
  for (const Variable& input : inputs) {
    const Dim tokens = Segmentation(input, "each input").tokens();
    if (tokens != inputs[0].dim(0)) reject("expected inputs on one axis, but {}", mismatch(inputs[0].dim(0), tokens));
  }
  return Segmentation(inputs[0]);
}

Variables for_each_sequence(Variables states, const Dim& batch, Location location) {
  const CallSite site("scan", location);
  for (Variable& state : states) {
    if (state.rank() == 0 || state.dim(0) != batch) state = broadcast(state, joined({batch}, state.dims()));
  }
  return states;
}

Variables rows_of(const Variables& values, Location location) {
  Variables rows;
  for (const Variable& value : values) {
    rows.push_back(placeholder({}, {value.dtype(), with_first(value.dims(), scan_row_count())}, location));
  }
  return rows;
}

// The step as a function of nothing but its arguments and captured values.
Closure closed_step(const Variables& inputs, const Variables& states, const ScanResult& stepped) {
  checking([&] { expect_types("next states", types_of(states), types_of(stepped.states)); });
  const Variables results = joined(stepped.states, stepped.outputs);
  check_rows_stay_apart(results);
  for (const Variable& output : stepped.outputs) {
    if (!has_rows(output)) reject("expected outputs of [{}, ...], but got {}", scan_rows, output.type());
  }
  Closure closure = close_over(joined(inputs, states), results, scan_rows);
  for (const Variable& captured : closure.captured) {
    if (std::ranges::any_of(captured.dims(), depends_on_rows)) {
      reject("the step uses {}, which belongs to the step of another scan", describe(captured.node()));
    }
  }
  return closure;
}

// The step, traced on rows of the inputs and the states.
Closure traced(const Variables& inputs, const Variables& states, const StepFunction& step, Location location) {
  const Variables input_rows = rows_of(inputs, location);
  const Variables state_rows = rows_of(states, location);
  // The call site opens after this, so that the nodes of the step point at the user's own lines.
  const ScanResult stepped = step ? step(input_rows, state_rows) : ScanResult();
  const CallSite site("scan", location);
  return closed_step(input_rows, state_rows, stepped);
}

// `sorted` has its offsets, tokens and direction. The inputs, the states and the result are in the order of `op::scan`.
ScanResult run_sorted(ScanStep sorted, const Closure& step, const Variables& inputs, const Variables& states) {
  auto argument = step.body->inputs().begin();
  for (const Variable& input : inputs) sorted.sequences.emplace_back(*argument++, input);
  for (const Variable& state : states) sorted.states.emplace_back(*argument++, state);
  for (const Variable& value : step.captured) sorted.captured.emplace_back(*argument++, value);
  const Variables results = with_draws_by_row(step.body->outputs());
  sorted.next_states = {results.begin(), results.begin() + std::ssize(states)};
  sorted.wanted = {results.begin() + std::ssize(states), results.end()};
  const Variables values = time_major_scan(sorted);
  const auto first_output = values.begin() + std::ssize(states);
  return {.outputs = {first_output, values.end()}, .states = {values.begin(), first_output}};
}

}  // namespace

ScanResult scan(const Variables& inputs, const Variables& initial_states, const StepFunction& step,
                const ScanOptions& options, Location location) {
  const Segmentation axis = shared_axis(inputs, location);
  Variables initial = for_each_sequence(initial_states, axis.batch(), location);
  const Closure closure = traced(inputs, initial, step, location);

  const CallSite site("scan", location);
  const Variable ranks = argsort(argsort(axis.lengths(), 0, Order::descending));
  const Reordering by_length(ranks);
  const Reordering by_step(time_major_places(axis, ranks));
  Variables time_major;
  for (const Variable& input : inputs) time_major.push_back(by_step.apply(input));
  for (Variable& state : initial) state = by_length.apply(state);
  ScanResult result = run_sorted({axis.offsets(), axis.tokens(), options.reverse}, closure, time_major, initial);
  for (Variable& state : result.states) state = by_length.undo(state);
  for (Variable& output : result.outputs) output = by_step.undo(output);
  return result;
}

ScanResult padded_scan(const Variables& inputs, const Variables& initial_states, const StepFunction& step,
                       const ScanOptions& options, Location location) {
  const CallSite site("scan", location);
  if (inputs.empty() || inputs[0].rank() < 2) reject("expected at least one input of [time, batch, ...]");
  const Dim time = inputs[0].dim(0);
  const Dim batch = inputs[0].dim(1);
  Variables tokens;
  for (const Variable& input : inputs) {
    if (input.rank() < 2 || input.dim(0) != time || input.dim(1) != batch) {
      reject("expected inputs of [{}, {}, ...], but got {}", time, batch, input.type());
    }
    tokens.push_back(reshape(input, joined({time * batch}, dims_between(input.dims(), 2, input.rank()))));
  }
  const Closure closure = traced(tokens, initial_states, step, location);
  const Variable offsets = arange(batch + 1) * size_value(time);
  ScanResult result = run_sorted({offsets, time * batch, options.reverse}, closure, tokens, initial_states);
  for (Variable& output : result.outputs) {
    output = reshape(output, joined({time, batch}, dims_between(output.dims(), 1, output.rank())));
  }
  return result;
}

}  // namespace weft
