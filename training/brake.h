#pragma once

// Internal: stopping training on a GPU at a loss that is not finite, though no step waits to see its loss.

#include <cstdint>

#include "weft/graph/passes/graph.h"
#include "weft/tensor/error.h"

namespace weft {

// From the first such loss on, the device discards every update. So whenever the host looks, it finds which step that
// was, and the state that the step began with.
class Brake {
 public:
  // `total_loss` is the state to which each step adds its loss.
  explicit Brake(Variable total_loss);

  // `graph` with its updates discarded from then on. Its first output, the loss, is NaN after that step.
  Graph applied_to(const Graph& graph) const;

  // How many steps have been discarded. It waits for the device.
  int64_t discarded_steps() const;
  void release() const;

 private:
  Variable total_loss_;
  Variable discarded_;
};

// What `Trainer::scores` throws once the Brake holds.
class Braked : public Error {
 public:
  explicit Braked(int64_t step);

  // The first that was discarded, counted from 1.
  int64_t step() const { return step_; }

 private:
  int64_t step_;
};

}  // namespace weft
