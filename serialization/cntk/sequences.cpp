// Operators on sequence axes, outside loops.

#include <algorithm>
#include <limits>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/call.h"
#include "weft/serialization/lowering/recurrence.h"

namespace weft::cntk {

Samples boundary_of(const Vertex& delay, const Samples& initial) {
  if (!initial.is_sequence()) return initial;
  return initial.with(delay.op == "PastValue" ? sequence::last(initial.data) : sequence::first(initial.data));
}

namespace {

const Variable& sequences_of(const Samples& x) {
  if (!x.is_sequence()) fail("expected sequences, outside any loop, but got {}", x.data.type());
  return x.data;
}

// One number for each row.
Variable numbers(const Samples& x) { return x.reshaped({}).data; }

Results shift(const Call& call) {
  const Samples initial = boundary_of(call.vertex, call[1]);
  const size_t rank = std::max(call[0].rank(), initial.rank());
  const Dims sample = broadcast_dims(call[0].sample_dims(), initial.sample_dims());
  const Variable x = broadcast(sequences_of(call[0].at_rank(rank)), joined({call[0].data.dim(0)}, sample));
  const auto shifted = call.vertex.op == "PastValue" ? sequence::past_value : sequence::future_value;
  return {{shifted(x, initial.at_rank(rank).data, call.attributes["offset"].integer()), true}};
}

bool is_constant(const Network& network, const Source& source, double number) {
  const Vertex& vertex = network.vertices[source.vertex];
  if (vertex.role != Role::constant) return false;
  const Tensor& value = (*vertex.item)["value"].tensor();
  return value.size() == 1 && value.item() == number;
}

// The one position in each sequence at which the condition holds.
Variable only_positions(const Call& call) {
  const Variable condition = numbers(call[0]);
  const Segmentation axis(condition);
  // "First" and "last" shift zeros by a step, with a 1 from beyond the end.
  const Network& network = call.lowering.network;
  const Vertex& delay = network.vertices[call.vertex.inputs[0].vertex];
  if (is_delay(delay) && (*delay.item)["offset"].integer() == 1 && is_constant(network, delay.inputs[1], 1)) {
    const Vertex& zeros = network.vertices[delay.inputs[0].vertex];
    if (zeros.op == "ReconcileDynamicAxis" && is_constant(network, zeros.inputs[0], 0)) {
      const Variable lengths = axis.lengths();
      return delay.op == "PastValue" ? zeros_like(lengths) : lengths - 1;
    }
  }
  const Variable holds = cast(not_equal(condition, 0), i64);
  return provided(equal(sequence::sum(holds), 1), sequence::sum(holds * axis.positions()),
                  "there is not exactly one step to pick in sequence");
}

// A condition is how often to repeat its step. Fractions add up, so that 1/3 throughout keeps every third step.
Variable repeated_positions(const Variable& condition) {
  const Segmentation from(condition);
  // Sums in fixed point are exact, so one sum can run over the whole batch.
  constexpr double unit = 0x1p32;
  constexpr int most_repeats = 1 << 20;
  const Variable wide = cast(stop_gradient(condition), f64);
  const Variable amounts =
      provided(wide <= most_repeats, cast(round(wide * unit), i64), "the condition is negative or over 2^20 at token");
  const Variable totals = offsets_of(amounts);
  const Variable before = slice(totals, 0, 0, from.tokens()) - from.spread(gather(totals, from.starts()));
  const double margin = 1 - (condition.dtype() == f64 ? 0x1p-31 : std::numeric_limits<float>::epsilon());
  const auto steps_for = [&](const Variable& total) { return cast(ceil(cast(total, f64) * (margin / unit)), i64); };
  const Variable counts = steps_for(before + amounts) - steps_for(before);
  const auto to = Segmentation::with_lengths(from.reduce(ScalarOp::add, counts), from.tokens());
  return segment_ids(offsets_of(counts), to.tokens()) - to.spread(from.starts());
}

Results where_steps(const Call& call) {
  sequences_of(call[0]);
  const Item* axes = call.attributes.find("newDynamicAxes");
  const bool picks_one =
      axes != nullptr ? std::ranges::none_of(axes->items(), [](const Item& axis) { return axis.axis().is_sequence(); })
                      : call.attributes.integer_or("newSequenceAxisLengthScalingFactor", 1) == 0 &&
                            call.attributes.integer_or("newSequenceAxisLengthAdditiveFactor", 0) == 1;
  return {{cast(picks_one ? only_positions(call) : repeated_positions(numbers(call[0])), call.dtype()), true}};
}

// The tokens of `layout` at `positions`, of which each sequence has one, or a sequence.
Variable tokens_at(const Samples& layout, const Samples& positions) {
  const Segmentation axis(sequences_of(layout));
  if (!positions.has_rows) fail("expected positions with a dynamic axis");
  const auto for_each_position = [&](const Variable& x) { return Samples{x, true}.laid_over(positions).data; };
  const Variable wanted = numbers(positions.with(as_indices(positions.data)));
  return provided(logical_and(wanted >= 0, wanted < for_each_position(axis.lengths())),
                  for_each_position(axis.starts()) + wanted, "the sequence lacks the step that is picked at position");
}

Results gather_steps(const Call& call) {
  if (!call[0].has_rows) return {call[1].with(gather(call[0].data, as_indices(numbers(call[1]))))};
  return {call[1].with(gather(call[0].data, tokens_at(call[0], call[1])))};
}

Results scatter_steps(const Call& call) {
  const Variable tokens = tokens_at(call[2], call[1]);
  return {call[2].with(scatter_into_zeros(call[0].laid_over(call[1]).data, tokens, 0, call[2].data.dim(0)))};
}

// Sequences on one axis share their mask, and so the symbol for their greatest length.
Results unpack(const Call& call) {
  const Variable& x = sequences_of(call[0]);
  const Segmentation axis(x);
  Variable& mask = call.lowering.notes.masks[to_string(axis.tokens())];
  if (!mask) mask = sequence::unpack(axis.owners()).mask;
  const double fill = call.attributes["sequenceUnpackPaddingValue"].number();
  const Variable padded = gather_or_fill(x, mask, unsqueeze(axis.starts(), 1) + arange(mask.dim(1)), fill);
  call.lowering.notes.unpacked[padded] = {x, fill};
  if (call.attributes.flag_or("sequenceUnpackSuppressMaskOutput", false)) return {{padded, true}};
  return {{padded, true}, {cast(mask, x.dtype()), true}};
}

const Variable& padded_of(const Samples& x) {
  if (!x.has_rows || x.is_sequence() || x.rank() == 0) fail("expected [batch, time, ...], but got {}", x.data.type());
  return x.data;
}

Results to_sequence(const Call& call) {
  const Variable& x = padded_of(call[0]);
  const Samples lengths =
      call.operands.size() > 1 ? call[1].with(as_indices(call[1].data)) : Samples{size_value(x.dim(1))};
  return {{sequence::pack(x, numbers(lengths.laid_over(call[0]))), true}};
}

Results to_sequence_like(const Call& call) {
  return {{sequence::pack_like(padded_of(call[0]), sequences_of(call[1])), true}};
}

Results recur_stack(const Call& call) {
  const std::string& cell = call.attributes["recurrentOp"].text();
  lowering::StackOptions options = {.width = call.attributes["hiddenSize"].integer(),
                                    .layers = call.attributes["numLayers"].integer(),
                                    .bidirectional = call.attributes["bidirectional"].flag()};
  if (cell == "gru") {
    options.cell.kind = lowering::CellKind::gru;
  } else if (cell == "rnnTanh" || cell == "rnnReLU") {
    options.cell.kind = lowering::CellKind::rnn;
    if (cell == "rnnReLU") options.cell.candidate = relu;
  } else if (cell != "lstm") {
    fail("the cell \"{}\" is unknown", cell);
  }
  const Samples x = call[0].at_rank(1);
  if (!x.has_rows || call[1].has_rows) fail("expected an operand with dynamic axes, and weights without");
  if (x.is_sequence()) return {x.with(lowering::recur_stack(x.data, call[1].data, options).outputs[0])};
  // Each sample is a sequence of one step.
  return {x.with(squeeze(lowering::recur_stack(unsqueeze(x.data, 0), call[1].data, options).outputs[0], 0))};
}

}  // namespace

Operators sequence_operators() {
  return {
      {"PastValue", 2, 2, shift},
      {"FutureValue", 2, 2, shift},
      {"ReconcileDynamicAxis", 2, 2, [](const Call& call) { return Results{call[0].laid_over(call[1])}; }},
      {"Where", 1, 1, where_steps},
      // Positions stay those within each sequence until they are used.
      {"PackedIndex", 2, 2, [](const Call& call) { return Results{call[1]}; }},
      {"GatherPacked", 2, 2, gather_steps},
      {"ScatterPacked", 3, 3, scatter_steps},
      {"UnpackSequence", 1, 1, unpack},
      {"ToSequence", 1, 2, to_sequence},
      {"ToSequenceLike", 2, 2, to_sequence_like},
      {"OptimizedRNNStack", 2, 2, recur_stack},
  };
}

}  // namespace weft::cntk
