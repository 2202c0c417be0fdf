#pragma once

// Internal: the loss and the metrics that a config asks for on each target of its data.

#include <map>
#include <string>

#include "weft/training/config/dataset.h"

namespace weft {

// Many saved models end in probabilities, on which a cross-entropy of logits would be silently wrong. These give the
// logits of such an output, and any other as it is.
Variable before_softmax(const Variable& output);
Variable before_sigmoid(const Variable& output);

// An output of a model beside its labels.
class Comparison {
 public:
  // Rejects an output that the loss cannot take.
  Comparison(const Config& config, const Variable& output, const Target& target);

  // In the shape that the loss takes, and from before any final softmax or sigmoid that the loss applies itself.
  const Variable& output() const { return output_; }
  const Variable& labels() const { return labels_; }
  bool has_classes() const { return loss_.takes_classes; }

  // The target's share in the loss of the whole model.
  double weight() const { return setting("weight") ? setting("weight").real(0) : 1; }
  // For each label.
  Variable plain_losses() const { return loss_.per_sample(output_, labels_); }
  // The same with any label smoothing and class weights. Balancing those reads an epoch of `train`.
  Variable training_losses(Reader& train) const;
  std::map<std::string, Metric, std::less<>> metrics() const;

 private:
  Setting setting(std::string_view key) const { return config_.key_of(labels_.name(), key); }
  Metric metric(const Setting& name) const;
  std::vector<double> class_weights(Reader& train) const;

  const Config& config_;
  Loss loss_;
  Variable output_;
  Variable labels_;
};

}  // namespace weft
