#pragma once

// Internal: running sums of the loss and the metrics. They are Parameters, so adding a batch never waits for the
// device.

#include <string>
#include <vector>

#include "weft/graph/function.h"
#include "weft/training/scorer.h"

namespace weft {

class Tally {
 public:
  Tally(const Operand& loss, const ScoreOptions& options);

  // What adds a batch to the sums.
  const std::vector<Update>& updates() const { return updates_; }

  // A float64 scalar: how many samples a batch has.
  const Variable& batch_samples() const { return batch_samples_; }
  // The state that sums the losses of all samples.
  const Variable& total_loss() const { return loss_; }

  // Waits for the device.
  Scores read() const;
  void reset() const;

 private:
  struct Sums {
    std::string name;
    Variable total;
    Variable count;  // Of a mean.
    Metric::Finish finish;
  };

  Variable add_sum(const std::string& name, const Variable& addend);

  std::vector<Update> updates_;
  Variable batch_samples_;
  Variable samples_;
  Variable loss_;
  std::vector<Sums> metrics_;
};

}  // namespace weft
