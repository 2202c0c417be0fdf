#pragma once

// Internal: batch normalization that keeps running statistics, for the layer and for imported models.

#include "weft/graph/variable.h"

namespace weft {

// Each is [channels].
struct BatchNormWeights {
  Variable scale;
  Variable bias;
  Variable running_mean;  // This and the next are Parameters that are not trainable.
  Variable running_variance;
};

struct Tracking {
  double epsilon = 1e-5;
  double momentum = 0.1;    // The weight of each batch. ONNX and MXNet state that of the old statistic.
  bool is_unbiased = true;  // Whether the variance that is tracked is divided by the count less 1.
};

// Normalizes `x` [batch, channels, spatial...]: by the running statistics in evaluation, and in training by those of
// the batch, which it blends into them. Statistics that are not Parameters cannot change, and serve in both modes.
Variable tracked_batch_norm(const Variable& x, const BatchNormWeights& weights, const Tracking& tracking);

}  // namespace weft
