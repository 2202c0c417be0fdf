// Needs T and is_log.

#include "rows.cuh"

struct Parameters {
  const T* x;
  T* y;
  Rows rows;
};

DEVICE void run(const Parameters& p) {
  const Row row(p.rows);
  const Denominator denominator(row, p.x);
  const Real log_sum = log(denominator.sum);
  row.for_each([&](int64 i) {
    const Real shifted = widen(p.x[i]) - denominator.peak;
    p.y[i] = cast<T>(is_log ? shifted - log_sum : exp(shifted) / denominator.sum);
  });
}
