// Operators that combine the elements of a sample: reductions, softmax and products.

#include "weft/graph/ops/reductions.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/serialization/cntk/call.h"
#include "weft/serialization/lowering/elementwise.h"

namespace weft::cntk {
namespace {

// The `inferInputRankToMap` of a Times that also sums over each sequence.
constexpr int64_t sums_sequences = -2;

// `axes`, which ascend and are not negative, stay with size 1.
Variable reduce(const std::string& kind, const Variable& x, const Axes& axes) {
  if (kind == "Sum" || kind == "Plus") return sum(x, axes, true);
  if (kind == "Mean") return mean(x, axes, true);
  if (kind == "LogSum") return log_sum_exp(x, axes, true);
  if (kind == "Max") return max(x, axes, true);
  if (kind == "Min") return min(x, axes, true);
  if (kind == "Prod") return prod(x, axes, true);
  if (kind != "Argmax" && kind != "Argmin") fail("the reduction \"{}\" is unknown", kind);
  Variable moved = x;
  Dims kept = x.dims();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    moved = move_axis(moved, axes[i] - i, -1);
    kept[axes[i]] = 1;
  }
  const Variable flat = axes.empty() ? unsqueeze(x, -1) : flatten(moved, -std::ssize(axes));
  return cast(reshape(kind == "Argmax" ? argmax(flat) : argmin(flat), kept), x.dtype());
}

// Null for the kinds that CNTK does not have over sequences.
Variable reduce_sequences(const std::string& kind, const Variable& x) {
  if (kind == "Sum" || kind == "Plus") return sequence::sum(x);
  if (kind == "Max") return sequence::max(x);
  return kind == "Min" ? sequence::min(x) : Variable();
}

// CNTK reduces a sequence by padding it with what changes nothing, and reducing the padded axis. This does without.
Variable reduce_without_padding(const Call& call, const std::string& kind) {
  const auto& unpacked = call.lowering.notes.unpacked;
  const auto padded = unpacked.find(unnamed(call[0].data));
  const double neutral = kind == "Max" ? -HUGE_VAL : kind == "Min" ? HUGE_VAL : 0;
  if (padded == unpacked.end() || padded->second.fill != neutral) return {};
  const Variable reduced = reduce_sequences(kind, padded->second.sequences);
  return reduced ? unsqueeze(reduced, 1) : reduced;
}

Results reduce_elements(const Call& call) {
  const std::string& kind = call.attributes["reductionOpName"].text();
  const Item* list = call.attributes.find("axisVec");
  Samples x = call[0];
  const auto rank = static_cast<int64_t>(x.data.rank());
  const int64_t first_static = x.has_rows ? 1 : 0;
  std::vector<bool> is_reduced(rank);
  for (const Item& item : list != nullptr ? list->items() : std::vector{call.attributes["axis"]}) {
    const Axis& axis = item.axis();
    if (axis.index == Axis::all || axis.index == Axis::all_static) {
      std::fill(is_reduced.begin() + (axis.index == Axis::all ? 0 : first_static), is_reduced.end(), true);
    } else if (axis.index != Axis::dynamic) {
      is_reduced[rank + from_end(axis.index, x.rank())] = true;
    } else if (axis.is_sequence()) {
      x.data = reduce_sequences(kind, x.data);
      if (!x.data) fail("expected a Sum, Max or Min over a sequence axis, but got {}", kind);
    } else {
      if (!x.has_rows || x.is_sequence()) fail("expected a batch axis and no sequence axis to reduce over the batch");
      is_reduced[0] = true;
    }
  }

  const bool keeps = call.attributes.flag_or("reductionKeepDimensions", true);
  Axes axes;
  Dims dims;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis]) axes.push_back(axis);
    if (!is_reduced[axis]) dims.push_back(x.data.dim(axis));
    if (is_reduced[axis] && keeps && axis >= first_static) dims.emplace_back(1);
  }
  Variable y = axes == Axes{1} ? reduce_without_padding(call, kind) : Variable();
  if (!y) y = reduce(kind, x.data, axes);
  return {{reshape(y, dims), x.has_rows && !is_reduced[0]}};
}

Operator over_whole_sample(std::string_view name, const std::function<Variable(const Variable&)>& formula) {
  return {name, 1, 1, [formula](const Call& call) {
            const Dims sample = call[0].sample_dims();
            const Samples flat = call[0].reshaped({element_count(sample)});
            return Results{flat.with(formula(flat.data)).reshaped(sample)};
          }};
}

// The rows of `table` at `indices`, and zeros for an index that it lacks.
Variable look_up(const Variable& table, const Variable& indices) {
  const Variable is_inside = logical_and(indices >= 0, indices < table.dim(0).value());
  return where(unsqueeze(is_inside, -1), gather(table, where(is_inside, indices, 0)), 0);
}

// Row-major, this is `x` [mapped..., inner...] times `weight` [inner..., outputs...]. Either may have rows.
Samples product(const Call& call, Samples weight, Samples x, int64_t output_rank) {
  if (output_rank < 0 || std::cmp_greater(output_rank, weight.rank())) {
    fail("expected an output rank of at most {}, but got {}", weight.rank(), output_rank);
  }
  const size_t inner_rank = weight.rank() - output_rank;
  x = x.at_rank(inner_rank);
  const Dims inner = dims_between(weight.sample_dims(), 0, inner_rank);
  const Dims outputs = dims_between(weight.sample_dims(), inner_rank, weight.rank());
  const Dims mapped = dims_between(x.sample_dims(), 0, x.rank() - inner_rank);
  for (int64_t i = 1; i <= std::ssize(inner); ++i) x.data = conformed(x.data, -i, inner.end()[-i]);
  weight = weight.reshaped({element_count(inner), element_count(outputs)});
  const Dims sample = joined(mapped, outputs);

  if (!weight.has_rows) {
    const auto& one_hots = call.lowering.notes.one_hot_indices;
    const auto indices = one_hots.find(unnamed(x.data));
    if (indices != one_hots.end() && inner_rank == 1 && inner[0].known()) {
      return x.with(look_up(weight.data, indices->second)).reshaped(sample);
    }
    return x.with(matmul(x.reshaped(joined(mapped, {element_count(inner)})).data, weight.data)).reshaped(sample);
  }
  x = x.reshaped({element_count(mapped), element_count(inner)});
  if (x.is_sequence()) weight = weight.laid_over(x);
  if (x.has_rows) x = x.laid_over(weight);
  // A dot product for each row, as in every cross-entropy, fuses with its neighbours.
  if (is_one(element_count(sample))) return weight.with(sum(x.data * transpose(weight.data), {-1})).reshaped(sample);
  return weight.with(matmul(x.data, weight.data)).reshaped(sample);
}

Results times(const Call& call) {
  const Samples y = product(call, call[0], call[1], call.attributes["outputRank"].integer());
  if (call.attributes.integer_or("inferInputRankToMap", 0) != sums_sequences) return {y};
  return {y.with(sequence::sum(y.data))};
}

Results transpose_times(const Call& call) {
  if (call[0].rank() > 2) fail("expected a left operand of rank 1 or 2, but got {}", call[0].sample_dims());
  const Samples weight = call[0].at_rank(2);
  return {product(call, weight.with(transpose(weight.data)), call[1], call.attributes["outputRank"].integer())};
}

}  // namespace

Operators reducing_operators() {
  return {
      {"ReduceElements", 1, 1, reduce_elements},
      {"SumAll", 1, 1, [](const Call& call) { return Results{{sum(call[0].data)}}; }},
      over_whole_sample("Softmax", [](const Variable& x) { return softmax(x); }),
      over_whole_sample("LogSoftmax", [](const Variable& x) { return log_softmax(x); }),
      over_whole_sample("Hardmax", [](const Variable& x) { return lowering::hardmax(x, -1); }),
      {"Times", 2, 2, times},
      {"TransposeTimes", 2, 2, transpose_times},
  };
}

}  // namespace weft::cntk
