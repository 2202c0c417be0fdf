#include "weft/serialization/lowering/elementwise.h"

#include <numbers>

#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"

namespace weft::lowering {
namespace {

// From here on, the inverse hyperbolic sine and cosine equal log(2 x) in float64, and a square could overflow.
constexpr double huge = 0x1p28;

// `formula(x)` below `huge`. Neither branch sees the other's values, which keeps infinities out of the gradient.
template <class Formula>
Variable logarithmic_when_huge(const Variable& x, const Formula& formula) {
  const Variable is_huge = x > huge;
  return where(is_huge, log(where(is_huge, x, huge)) + std::numbers::ln2, formula(where(is_huge, huge, x)));
}

}  // namespace

Variable prelu(const Variable& x, const Variable& slope) { return where(x > 0, x, x * slope); }

Variable selu(const Variable& x, double alpha, double gamma) { return cast(elu(widen(x), alpha) * gamma, x.dtype()); }

Variable hard_sigmoid(const Variable& x, double alpha, double beta) {
  return cast(clip(widen(x) * alpha + beta, 0, 1), x.dtype());
}

Variable softsign(const Variable& x) { return x / (abs(x) + 1); }

Variable hardmax(const Variable& x, int64_t axis) {
  return cast(equal(argmax(x, axis, true), along_axis(arange(x.dim(axis)), axis, x.rank())), x.dtype());
}

Variable asinh(const Variable& x) {
  // Unlike `sign` and `abs`, the selection leaves the derivative at zero right.
  const Variable side = cast(where(x < 0, -1, 1), arithmetic_type(x.dtype()));
  const auto formula = [](const Variable& z) { return log1p(z + square(z) / (sqrt(square(z) + 1) + 1)); };
  return cast(side * logarithmic_when_huge(side * widen(x), formula), x.dtype());
}

Variable acosh(const Variable& x) {
  const auto formula = [](const Variable& z) { return log1p(z - 1 + sqrt(z - 1) * sqrt(z + 1)); };
  return cast(logarithmic_when_huge(widen(x), formula), x.dtype());
}

Variable atanh(const Variable& x) { return cast((log1p(widen(x)) - log1p(-widen(x))) * 0.5, x.dtype()); }

Variable round_half_away(const Variable& x) {
  const Variable even = round(x);
  return where(equal(abs(x - even), 0.5), even + where(abs(even) < abs(x), sign(x), 0), even);
}

Variable truncated_remainder(const Variable& a, const Variable& b) {
  if (!is_floating(a.dtype())) return a - a / b * b;
  return remainder(a, where(a < 0, -abs(b), abs(b)));
}

Variable along_axis(const Variable& values, int64_t axis, size_t rank) {
  return reshape(values, joined({element_count(values.dims())}, Dims(rank - 1 - normalize_axis(axis, rank), 1)));
}

}  // namespace weft::lowering
