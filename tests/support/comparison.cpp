#include "weft/tests/support/comparison.h"

#include <cfloat>
#include <cmath>
#include <cstring>

#include "weft/tensor/text.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

// Kernels may flush subnormal numbers, but those of float16 are normal in the float32 that it is computed in.
double underflow_of(DType dtype) {
  if (dtype == f16) return 0x1p-24;
  return dtype == f64 ? DBL_MIN : FLT_MIN;
}

// In units of what is allowed.
double error_of(double actual, double expected, const Tolerance& tolerance) {
  if (actual == expected) return 0;
  if (std::isfinite(actual) && std::isfinite(expected)) {
    return std::abs(actual - expected) / (tolerance.relative * std::abs(expected) + tolerance.absolute);
  }
  const bool neither_is_finite = !std::isfinite(actual) && !std::isfinite(expected);
  return (std::isnan(actual) && std::isnan(expected)) || (neither_is_finite && tolerance.nan_matches_infinity)
             ? 0
             : HUGE_VAL;
}

testing::AssertionResult floats_are_close(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  tolerance.absolute += underflow_of(expected.dtype());
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  size_t worst = 0;
  size_t failures = 0;
  double worst_error = 1;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error = error_of(got[i], wanted[i], tolerance);
    if (error > 1) ++failures;
    if (error > worst_error) {
      worst_error = error;
      worst = i;
    }
  }
  if (failures == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << text("{} of {}{} differ; element {} is {} for {}, {:.3} times the tolerance",
                                             failures, actual.dtype(), actual.shape(), worst, got[worst], wanted[worst],
                                             worst_error);
}

}  // namespace

double epsilon_of(DType dtype) {
  switch (dtype) {
    case f16: return 0x1p-10;
    case bf16: return 0x1p-7;
    case f32: return FLT_EPSILON;
    case f64: return DBL_EPSILON;
    default: return 0;
  }
}

double typical_magnitude(const Tensor& tensor) {
  long double squares = 0;
  int64_t count = 0;
  for (const double value : values_of(tensor)) {
    if (!std::isfinite(value)) continue;
    squares += static_cast<long double>(value) * value;
    ++count;
  }
  return count == 0 ? 0 : static_cast<double>(std::sqrt(squares / static_cast<long double>(count)));
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << text("got {}{} for {}{}", actual.dtype(), actual.shape(), expected.dtype(),
                                               expected.shape());
  }
  const Tensor got = actual.to(Device::cpu()).dense();
  const Tensor wanted = expected.to(Device::cpu()).dense();
  if (got.size() == 0 || std::memcmp(got.bytes(), wanted.bytes(), got.byte_size()) == 0)
    return testing::AssertionSuccess();
  if (is_floating(got.dtype())) return floats_are_close(got, wanted, tolerance);
  int64_t first = 0;
  while (got.bytes()[first] == wanted.bytes()[first]) ++first;
  first /= static_cast<int64_t>(size_of(got.dtype()));
  const auto element_of = [&](const Tensor& tensor) {
    return tensor.reshape({tensor.size()}).slice(0, first, first + 1).reshape({});
  };
  return testing::AssertionFailure() << text("element {} of {} is {} for {}", first, got.shape(), element_of(got),
                                             element_of(wanted));
}

}  // namespace weft::test
