#pragma once

// Internal: the data, model and loss that a config describes, checked against each other.

#include "weft/training/config/config.h"
#include "weft/training/config/dataset.h"
#include "weft/training/config/model.h"
#include "weft/training/trainer.h"

namespace weft {

ModelRequest request_for(const Dataset& data);

// The loss and metrics of a model on data like `data`.
class Objective {
 public:
  Objective(const Config& config, const Function& model, const Dataset& data);

  // Rejects data that the model cannot take, or whose labels it has no output for.
  void check(const Dataset& data) const;

  Trainer trainer(const Optimizer& optimizer) const;
  Scorer scorer() const;

 private:
  Function model_;
  Variable labels_;
  Variable loss_;
  ScorerOptions options_;
};

struct Experiment {
  Experiment(const Config& config, const ModelRegistry& registry);

  Dataset train;
  Function model;
  Objective objective;
  Trainer trainer;
};

}  // namespace weft
