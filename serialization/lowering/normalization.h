#pragma once

// Internal: normalizations over given weights. Unless it says otherwise, `x` is [batch, channels, spatial...].

#include <cstdint>

#include "weft/graph/ops/running_statistics.h"
#include "weft/graph/ops/views.h"

namespace weft::lowering {

// For batch normalization, see `tracked_batch_norm` in running_statistics.h.

// Over the axes from `first_axis` on. `scale` and `bias` broadcast to `x`, and either may be null.
Variable trailing_norm(const Variable& x, int64_t first_axis, const Variable& scale, const Variable& bias,
                       double epsilon);

// Over each of `groups` runs of channels in each sample. `scale` and `bias` are [channels].
Variable group_norm(const Variable& x, const Dim& groups, const Variable& scale, const Variable& bias, double epsilon);
Variable instance_norm(const Variable& x, const Variable& scale, const Variable& bias, double epsilon);

// `|x|^p`, and `total^(1 / p)`, whose gradient at 0 is 0.
Variable lp_power(const Variable& x, double p);
Variable lp_root(const Variable& total, double p);
// `(sum(|x|^p) + epsilon)^(1 / p)` over `axes` of any `x`, which stay with size 1.
Variable lp_norm(const Variable& x, const Axes& axes, double p, double epsilon = 0);

// `x / (bias + alpha / size * sum(x^2))^beta`, over `size` channels around each, with any odd one after.
Variable local_response_norm(const Variable& x, int64_t size, double alpha, double beta, double bias);

}  // namespace weft::lowering
