#pragma once

// Internal: the graphs of a training step.

#include <optional>

#include "weft/graph/passes/graph.h"
#include "weft/training/brake.h"
#include "weft/training/tally.h"
#include "weft/training/trainer.h"

namespace weft {

struct StepGraphs {
  // With `is_split`, the batch's graph only adds its gradients to sums, and `update` applies the mean of those.
  StepGraphs(const Operand& loss, const Tally& tally, const Optimizer& optimizer, const Variable& rate,
             const TrainerOptions& options, bool is_split);

  // For each graph that is compiled from these.
  Graph braked(const Graph& graph) const { return brake ? brake->applied_to(graph) : graph; }

  Graph batch;  // Its first output is the loss.
  std::optional<Graph> update;
  Variables statistics;  // The state that the model itself sets, such as running means.
  Variables sums;        // Of the gradients, and of the samples behind them.
  Replacements averages;
  Variable loss_scale;         // Null unless the precision is float16.
  std::optional<Brake> brake;  // On a GPU. On the CPU, a loss that is not finite fails its own run.

 private:
  std::vector<Update> descend(const Variables& parameters, const Variables& gradients, const Optimizer& optimizer,
                              const Variable& rate, const TrainerOptions& options);
  void average(const Variables& parameters, double decay, std::vector<Update>& updates);
};

}  // namespace weft
