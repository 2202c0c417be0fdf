#include "weft/training/shared_step.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
#include "weft/runtime/hand_over.h"
#include "weft/tensor/driver.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

bool has_rows(const Value& value) { return value.data().rank() > 0; }
int64_t rows_of(const Value& value) { return value.is_sequence() ? value.sequence_count() : value.data().shape()[0]; }

Value rows_between(const Value& value, int64_t begin, int64_t end) {
  if (!value.is_sequence()) return value.data().slice(0, begin, end);
  const std::vector<int64_t> offsets = value.offsets().to_vector<int64_t>();
  const std::vector<int64_t> lengths = value.lengths();
  return Value::from_tokens(value.data().slice(0, offsets[begin], offsets[end]),
                            {lengths.begin() + begin, lengths.begin() + end});
}

// Views of the share's rows or sequences, with their fraction under `share_key`.
Batch share_of(Batch batch, Share share) {
  if (batch.contains(share_key)) return batch;
  double fraction = 1.0 / share.parts;
  int64_t count = -1;
  for (auto& [name, value] : batch) {
    if (!has_rows(value)) continue;
    const int64_t rows = rows_of(value);
    if (count >= 0 && rows != count) {
      fail("a batch cannot be divided among processes: \"{}\" has {} samples, but others have {}", name, rows, count);
    }
    count = rows;
    fraction = share.fraction_of(rows);
    value = rows_between(value, share.begin(rows), share.end(rows));
  }
  batch.emplace(share_key, Tensor::scalar(fraction));
  return batch;
}

std::unordered_set<Variable> set_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

// For each update of the batch, what is summed over the processes: the addend of a sum, or a weighted statistic.
Variables contributions(const StepGraphs& graphs, const Variable& fraction) {
  const std::unordered_set<Variable> statistics = set_of(graphs.statistics);
  Variables values;
  for (const auto& [state, next] : graphs.batch.updates) {
    if (statistics.contains(state)) {
      values.push_back(cast(next, f64) * fraction);
    } else if (next.node().op->scalar == ScalarOp::add && next.node().inputs[0] == state) {
      values.push_back(next.node().inputs[1]);
    } else {
      fail("the state \"{}\" is no sum, so processes cannot share it", state.name());
    }
  }
  return values;
}

// The updates of the batch, from the sums of the `contributions`. With `descends`, those of the optimizer take the
// place of the gradients' sums, which then need no memory.
Graph applying(const StepGraphs& graphs, const Variables& totals, bool descends) {
  const std::unordered_set<Variable> statistics = set_of(graphs.statistics);
  const std::unordered_set<Variable> bypassed = set_of(descends ? graphs.sums : Variables());
  Graph graph;
  Replacements gradients;
  for (size_t i = 0; i < totals.size(); ++i) {
    const Variable& state = graphs.batch.updates[i].state;
    if (bypassed.contains(state)) {
      gradients.emplace_back(state, totals[i]);
    } else if (statistics.contains(state)) {
      graph.updates.push_back({state, cast(is_floating(state.dtype()) ? totals[i] : round(totals[i]), state.dtype())});
    } else {
      graph.updates.push_back({state, state + totals[i]});
    }
  }
  if (!descends) return graph;
  const Graph descent = graphs.update->with_roots(substitute(graphs.update->roots(), gradients));
  std::ranges::copy_if(descent.updates, std::back_inserter(graph.updates),
                       [&](const Update& update) { return !bypassed.contains(update.state); });
  return graph;
}

}  // namespace

SharedStep::SharedStep(const StepGraphs& graphs, const TrainerOptions& options, std::unique_ptr<Exchange> exchange)
    : team_(*options.team),
      device_(options.device),
      fraction_(input(std::string(share_key), {f64, {}})),
      buckets_(graphs.batch.outputs, contributions(graphs, fraction_), fraction_),
      applier_(graphs.braked(applying(graphs, buckets_.unpacked, options.accumulate == 1)), Mode::training, device_,
               options.executor),
      exchange_(std::move(exchange)) {
  for (const Variable& bucket : buckets_.inputs) {
    sums_.push_back(Tensor::empty(bucket.dtype(), {bucket.dim(0).value()}, device_));
    sums_by_name_.emplace(bucket.name(), sums_.back());
  }
}

// Whatever happens, each process starts the same sums in the same order: a bucket that it did not fill counts as zeros.
void SharedStep::sum_shares(const Batch& batch, const std::function<void(const Batch& share)>& compute) {
  is_filled_.assign(sums_.size(), false);
  started_ = 0;
  std::optional<std::string> error;
  try {
    const Batch share = share_of(batch, team_.share());
    const HandOverReceiver receiver([&](int64_t number, const std::byte* values) { fill(number, values); });
    if (share.find(share_key)->second.data().item() > 0) compute(share);
  } catch (const Error& thrown) {
    error = thrown.what();
  }
  for (size_t number = 0; number < sums_.size(); ++number) {
    if (!is_filled_[number]) fill(number, nullptr);
  }
  try {
    exchange_->finish(std::span(sums_).subspan(buckets_.early));
  } catch (const BrokenExchange&) {
    throw;
  } catch (const Error& thrown) {
    if (!error) error = thrown.what();
  }
  throw_first_error(team_, error);
}

void SharedStep::apply_sums(uint64_t run_count) {
  applier_.executor().set_run_count(run_count);
  applier_.run(sums_by_name_);
}

// With zeros if `values` is null.
void SharedStep::fill(size_t number, const std::byte* values) {
  const Tensor& sum = sums_.at(number);
  if (values == nullptr) {
    driver_of(device_).fill(sum.address(), sum.dtype(), sum.size(), {});
  } else {
    driver_of(device_).copy(sum.address(), device_, values, device_, sum.byte_size());
  }
  is_filled_[number] = true;
  while (started_ < buckets_.early && is_filled_[started_]) exchange_->start(sums_[started_++]);
}

}  // namespace weft
