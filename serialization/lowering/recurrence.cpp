#include "weft/serialization/lowering/recurrence.h"

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/padded_scan.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"

namespace weft::lowering {
namespace {

constexpr int64_t max_layers = 1024;

// `run(x)`, by way of packed sequences if the padded `x` has lengths.
template <class Run>
ScanResult within_lengths(const Variable& x, const Variable& lengths, const Run& run) {
  expect_rank(x, is_sequence(x) ? 2 : 3, "the input");
  if (!lengths) return run(x);
  ScanResult result = run(sequence::pack(move_axis(x, 0, 1), lengths));
  result.outputs[0] = move_axis(sequence::unpack(result.outputs[0], {.length = x.dim(0)}).padded, 1, 0);
  return result;
}

ScanResult run_direction(const Variable& x, const Direction& direction) {
  const Dim batch = is_sequence(x) ? Segmentation(x).batch() : x.dim(1);
  Variables states = direction.initial_states;
  if (states.size() > direction.cell.widths.size()) {
    fail("expected at most {} initial states, but got {}", direction.cell.widths.size(), states.size());
  }
  states.resize(direction.cell.widths.size());
  for (size_t i = 0; i < states.size(); ++i) {
    const Type type = {x.dtype(), {batch, direction.cell.widths[i]}};
    states[i] = states[i] ? broadcast(states[i], type.dims) : full(type, 0);
  }
  const auto step = [&](const Variables& inputs, const Variables& previous) {
    const Variables next = direction.cell.step(inputs[0], previous);
    return ScanResult{.outputs = {next[0]}, .states = next};
  };
  const ScanOptions options = {.reverse = direction.reverse};
  return is_sequence(x) ? scan({x}, states, step, options) : padded_scan({x}, states, step, options);
}

// The weights of each layer and direction.
std::vector<CellWeights> unpacked(const Variable& weights, const Dim& input_width, const StackOptions& options) {
  const int64_t directions = options.bidirectional ? 2 : 1;
  const Dim rows = Dim(options.width) * gate_count(options.cell.kind);
  const Dim out = options.projection > 0 ? options.projection : options.width;
  std::vector<CellWeights> cells(options.layers * directions);
  std::vector<std::pair<Variable*, Dims>> parts;
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    parts.emplace_back(&cells[i].input, Dims{rows, i < directions ? input_width : out * directions});
    parts.emplace_back(&cells[i].recurrent, Dims{rows, out});
    if (options.projection > 0) parts.emplace_back(&cells[i].projection, Dims{out, options.width});
  }
  for (CellWeights& cell : cells) {
    parts.emplace_back(&cell.input_bias, Dims{rows});
    parts.emplace_back(&cell.recurrent_bias, Dims{rows});
  }
  Dims sizes;
  Dim total = 0;
  for (const auto& part : parts) total = total + sizes.emplace_back(element_count(part.second));
  if (total != element_count(weights.dims())) {
    fail("expected {} weights for inputs of width {}, but got {}", total, input_width, weights.type());
  }
  const Variables pieces = split(reshape(weights, {total}), sizes);
  for (size_t i = 0; i < parts.size(); ++i) *parts[i].first = reshape(pieces[i], parts[i].second);
  return cells;
}

ScanResult run_stack(Variable x, const std::vector<CellWeights>& cells, const StackOptions& options,
                     const Variables& initial_states) {
  const int64_t count = std::ssize(cells) / options.layers;
  std::vector<Variables> finals(options.cell.kind == CellKind::lstm ? 2 : 1);
  for (int64_t first = 0; first < std::ssize(cells); first += count) {
    std::vector<Direction> directions;
    for (int64_t i = first; i < first + count; ++i) {
      Variables states;
      for (const Variable& all : initial_states) states.push_back(all ? squeeze(slice(all, 0, i, i + 1), 0) : all);
      directions.push_back({stored_cell(cells[i], options.cell), i > first, states});
    }
    const ScanResult layer = recur(first == 0 ? x : dropout(x, options.dropout), directions);
    x = layer.outputs[0];
    for (size_t i = 0; i < layer.states.size(); ++i) finals[i % finals.size()].push_back(layer.states[i]);
  }
  ScanResult result = {.outputs = {x}};
  for (const Variables& states : finals) result.states.push_back(stack(states));
  return result;
}

}  // namespace

ScanResult recur(const Variable& x, const std::vector<Direction>& directions, const Variable& lengths) {
  return within_lengths(x, lengths, [&](const Variable& input) {
    ScanResult all;
    for (const Direction& direction : directions) {
      const ScanResult one = run_direction(input, direction);
      all.outputs.push_back(one.outputs[0]);
      all.states.insert(all.states.end(), one.states.begin(), one.states.end());
    }
    all.outputs = {concat(all.outputs)};
    return all;
  });
}

ScanResult recur_stack(const Variable& x, const Variable& weights, const StackOptions& options,
                       const Variables& initial_states, const Variable& lengths) {
  if (options.width < 1 || options.projection < 0 || options.layers < 1 || options.layers > max_layers) {
    fail("expected 1 to {} layers of a positive width, but got {} of width {} and projection {}", max_layers,
         options.layers, options.width, options.projection);
  }
  return within_lengths(x, lengths, [&](const Variable& input) {
    const std::vector<CellWeights> cells = unpacked(weights, input.dim(-1), options);
    for (const Variable& states : initial_states) {
      if (!states || (states.rank() == 3 && states.dim(0) == cells.size())) continue;
      fail("expected initial states of [{}, batch, width], but got {}", cells.size(), states.type());
    }
    return run_stack(input, cells, options, initial_states);
  });
}

}  // namespace weft::lowering
