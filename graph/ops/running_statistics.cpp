#include "weft/graph/ops/running_statistics.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/normalization.h"
#include "weft/graph/ops/sources.h"

namespace weft {

Variable tracked_batch_norm(const Variable& x, const BatchNormWeights& weights, const Tracking& tracking) {
  const auto& [scale, bias, running_mean, running_variance] = weights;
  const auto by_running = [&] { return batch_norm(x, scale, bias, running_mean, running_variance, tracking.epsilon); };
  if (running_mean.kind() != Variable::Kind::parameter || running_variance.kind() != Variable::Kind::parameter) {
    return by_running();
  }
  const BatchNormResult batch = batch_norm(x, scale, bias, tracking.epsilon);

  const Dim samples = x.dim(0) * element_count(dims_between(x.dims(), 2, x.rank()));
  const Variable count = size_value(samples, batch.mean.dtype());
  // A batch too small to estimate a statistic leaves it as it is.
  auto track = [&](const Variable& y, const Variable& running, const Variable& estimate, int least_count) {
    const Variable blend = widen(running) * (1 - tracking.momentum) + estimate * tracking.momentum;
    return with_update(y, running, where(count >= least_count, cast(blend, running.dtype()), running));
  };
  Variable y = track(batch.y, running_mean, batch.mean, 1);
  y = tracking.is_unbiased ? track(y, running_variance, batch.variance * (count / (count - 1)), 2)
                           : track(y, running_variance, batch.variance, 1);
  return by_mode(by_running(), y);
}

}  // namespace weft
