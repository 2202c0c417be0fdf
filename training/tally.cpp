#include "weft/training/tally.h"

#include <cmath>
#include <ranges>

#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/graph/traversal.h"
#include "weft/tensor/text.h"
#include "weft/training/state.h"

namespace weft {
namespace {

// The last value on the way to the loss that has a symbol as its first axis holds the loss of each sample. If there is
// none, all batches have one size, which is taken from an Input.
Dim samples_behind(const Variable& loss) {
  const NodeList nodes = sorted_nodes({loss});
  Dim fixed = 1;
  for (const auto& node : nodes | std::views::reverse) {
    const Dims& dims = node->types.front().dims;
    if (dims.empty()) continue;
    if (as_symbol(dims.front())) return dims.front();
    if (node->is(op::input)) fixed = dims.front();
  }
  return fixed;
}

// The mean of `values` times `samples`, which is exact for a count of one value a sample.
Variable weighted(const Variable& values, const Variable& samples) {
  return sum(cast(values, f64)) * (samples / size_value(element_count(values.dims()), f64));
}

}  // namespace

Tally::Tally(const Operand& loss, const ScoreOptions& options) {
  const CallSite site("scoring", loss);
  if (loss.rank() != 0 || !is_floating(loss.dtype())) {
    CallSite::reject(text("the loss must be a floating-point scalar, as `mean` gives, but is {}", loss.type()));
  }
  if (options.samples && options.samples.rank() != 0) {
    CallSite::reject(text("the count of samples must be a scalar, but is {}", options.samples.type()));
  }
  const Variable samples = options.samples ? cast(options.samples, f64) : size_value(samples_behind(loss), f64);
  batch_samples_ = samples;
  samples_ = add_sum("samples", samples);
  loss_ = add_sum("loss", cast(loss, f64) * samples);
  for (const auto& [name, metric] : options.metrics) {
    const Variable& values = metric.values;
    if (metric.finish) {
      if (!element_count(values.dims()).known()) {
        CallSite::reject(text("the addends of the metric \"{}\" need a fixed shape, but are {}", name, values.type()));
      }
      metrics_.push_back({.name = name, .total = add_sum(name, cast(values, f64)), .finish = metric.finish});
      continue;
    }
    // A metric of whole sequences counts by them, though the loss counts by tokens.
    const bool has_own_count = !options.samples && values.rank() > 0 && values.dim(0) != samples_behind(loss);
    const Variable count = has_own_count ? size_value(values.dim(0), f64) : samples;
    metrics_.push_back(
        {name, add_sum(name, weighted(values, count)), has_own_count ? add_sum(name + ".count", count) : samples_});
  }
}

Variable Tally::add_sum(const std::string& name, const Variable& addend) {
  Variable total = zeroed_state("total." + name, addend.type());
  updates_.push_back({total, total + addend});
  return total;
}

Scores Tally::read() const {
  const double samples = samples_.value().item();
  Scores scores = {.loss = loss_.value().item() / samples, .samples = std::llround(samples)};
  for (const auto& [name, total, count, finish] : metrics_) {
    scores.metrics[name] =
        finish ? finish(total.value().to(Device::cpu())) : total.value().item() / count.value().item();
  }
  return scores;
}

void Tally::reset() const {
  for (const Update& update : updates_) set_to_zero(update.state);
}

}  // namespace weft
