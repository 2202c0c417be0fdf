// Needs T.

#include "rows.cuh"

struct Parameters {
  const T* x;
  const T* scale;
  const T* bias;
  T* y;
  Real* means;
  Real* inverse_deviations;
  Rows rows;
  double epsilon;
};

DEVICE void run(const Parameters& p) {
  const Row row(p.rows);
  const Real mean = row.reduce<reducer::add>([&](int64 i) { return widen(p.x[i]); }) / Real(p.rows.width);
  const auto centered = [&](int64 i) { return widen(p.x[i]) - mean; };
  const Real squares = row.reduce<reducer::add>([&](int64 i) { return centered(i) * centered(i); });
  const Real inverse = rsqrt(squares / Real(p.rows.width) + Real(p.epsilon));
  row.for_each([&](int64 i) {
    p.y[i] = cast<T>(centered(i) * inverse * widen(p.scale[i - row.begin]) + widen(p.bias[i - row.begin]));
  });
  if (row.leads(p.rows)) {
    p.means[row.index] = mean;
    p.inverse_deviations[row.index] = inverse;
  }
}
