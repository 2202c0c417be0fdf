#include "weft/training/runs/experiment.h"

#include "weft/graph/initializer.h"
#include "weft/graph/ops/losses.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sequence_losses.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

Function seeded_model(const Config& config, const Dataset& data, const ModelRegistry& registry) {
  set_seed(config.seed);
  return build_model(config.settings["model"], request_for(data), registry);
}

void check_type(const Dataset& data, const Variable& given, const Variable& expected) {
  if (given.type() == expected.type()) return;
  data.setting.reject(text("its {} is {}, but the model's is {}", given.name(), given.type(), expected.type()));
}

}  // namespace

ModelRequest request_for(const Dataset& data) {
  return {.inputs = data.inputs, .labels = data.labels, .classes = data.classes, .vocabulary = data.vocabulary};
}

Objective::Objective(const Config& config, const Function& model, const Dataset& data)
    : model_(model), labels_(data.labels), options_{.device = config.device, .executor = config.executor} {
  const Variable output = outputs_of(model).scored;
  Dims expected = labels_.dims();
  if (config.loss.takes_classes) expected.push_back(output.rank() > expected.size() ? output.dim(-1) : data.classes);
  if (output.dims() != expected || !is_floating(output.dtype())) {
    config.settings["model"].reject(text("the model gives {}, but {} on this data needs floats of shape {}",
                                         output.type(), config.loss.name, expected));
  }
  check(data);
  loss_ = mean(config.loss.per_sample(output, labels_));
  if (config.loss.takes_classes) options_.scores.metrics["accuracy"] = is_correct(output, labels_);
}

void Objective::check(const Dataset& data) const {
  for (size_t i = 0; i < data.inputs.size(); ++i) check_type(data, data.inputs[i], model_.inputs().at(i));
  check_type(data, data.labels, labels_);
  const int64_t outputs = outputs_of(model_).scored.dim(-1).value();
  if (data.classes > outputs) {
    data.setting.reject(
        text("it has the label {}, but the model has only {} classes, numbered from 0", data.classes - 1, outputs));
  }
}

Trainer Objective::trainer(const Optimizer& optimizer) const {
  return {loss_, optimizer, {.scores = options_.scores, .device = options_.device, .executor = options_.executor}};
}

Scorer Objective::scorer() const {
  ScorerOptions options = options_;
  if (const Variable decoded = outputs_of(model_).decoded) {
    options.scores.metrics["decoded_accuracy"] = equal(edit_distance(decoded, labels_), 0);
  }
  return Scorer(loss_, options);
}

Experiment::Experiment(const Config& config, const ModelRegistry& registry)
    : train(open_dataset(config, Split::train, saved_metadata(config.settings["model"]))),
      model(seeded_model(config, train, registry)),
      objective(config, model, train),
      trainer(objective.trainer(config.optimizer)) {}

}  // namespace weft
