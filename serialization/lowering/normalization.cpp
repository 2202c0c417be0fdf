#include "weft/serialization/lowering/normalization.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/normalization.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"

namespace weft::lowering {

Variable trailing_norm(const Variable& x, int64_t first_axis, const Variable& scale, const Variable& bias,
                       double epsilon) {
  const Dims normalized = dims_between(x.dims(), normalize_axis(first_axis, x.rank()), x.rank());
  const Type row = {x.dtype(), {element_count(normalized)}};
  // The composite takes weights that are the same for every row.
  const auto fits = [&](const Variable& weight) { return !weight || weight.rank() <= normalized.size(); };
  const bool is_fused = fits(scale) && fits(bias);
  const auto as_row = [&](const Variable& weight, double absent) {
    return weight && is_fused ? reshape(broadcast(weight, normalized), row.dims) : full(row, absent);
  };
  Variable y = reshape(layer_norm(flatten(x, first_axis), as_row(scale, 1), as_row(bias, 0), epsilon), x.dims());
  if (is_fused) return y;
  if (scale) y = y * broadcast(scale, x.dims());
  return bias ? y + broadcast(bias, x.dims()) : y;
}

Variable group_norm(const Variable& x, const Dim& groups, const Variable& scale, const Variable& bias, double epsilon) {
  expect_min_rank(x, 2, "x");
  if (groups.known().value_or(1) < 1 || x.dim(1) / groups * groups != x.dim(1)) {
    fail("expected groups that divide the {} channels, but got {}", x.dim(1), groups);
  }
  expect_type(scale, {x.dtype(), {x.dim(1)}}, "the scale");
  expect_type(bias, scale.type(), "the bias");
  const Dim group_size = x.dim(1) / groups * element_count(dims_between(x.dims(), 2, x.rank()));
  const Variable y = trailing_norm(reshape(x, {x.dim(0), groups, group_size}), -1, {}, {}, epsilon);
  return reshape(y, x.dims()) * along_axis(scale, 1, x.rank()) + along_axis(bias, 1, x.rank());
}

Variable instance_norm(const Variable& x, const Variable& scale, const Variable& bias, double epsilon) {
  expect_min_rank(x, 2, "x");
  return group_norm(x, x.dim(1), scale, bias, epsilon);
}

Variable lp_power(const Variable& x, double p) {
  if (!(p > 0)) fail("expected a norm of positive order, but got {}", p);
  if (p == 1) return abs(x);
  return p == 2 ? square(x) : pow(abs(x), p);
}

Variable lp_root(const Variable& total, double p) {
  if (p == 1) return total;
  const Variable is_zero = equal(total, 0);
  const Variable safe = where(is_zero, 1, total);
  return where(is_zero, 0, p == 2 ? sqrt(safe) : pow(safe, 1 / p));
}

Variable lp_norm(const Variable& x, const Axes& axes, double p, double epsilon) {
  const Variable total = sum(lp_power(widen(x), p), axes, true);
  return cast(lp_root(epsilon == 0 ? total : total + epsilon, p), x.dtype());
}

Variable local_response_norm(const Variable& x, int64_t size, double alpha, double beta, double bias) {
  expect_min_rank(x, 2, "x");
  if (size < 1) fail("expected a size of 1 or more, but got {}", size);
  // The channels become the one spatial axis of a pooling, and the pixels its channels.
  const Variable wide = widen(x);
  const Dims rows = {x.dim(0), x.dim(1), element_count(dims_between(x.dims(), 2, x.rank()))};
  const Variable means = average_pool(transpose(reshape(square(wide), rows)), size,
                                      {.stride = 1, .padding = (size - 1) / 2, .padding_after = size / 2});
  const Variable base = reshape(transpose(means), x.dims()) * alpha + bias;
  // The usual exponent needs only roots, which have vector loops.
  const Variable factor = beta == 0.75 ? rsqrt(base * sqrt(base)) : pow(base, -beta);
  return cast(wide * factor, x.dtype());
}

}  // namespace weft::lowering
