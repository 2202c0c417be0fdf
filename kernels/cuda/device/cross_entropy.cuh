// Needs T.

#include "rows.cuh"

struct Parameters {
  const T* logits;
  const int64* labels;
  T* losses;
  Rows rows;
  IndexCheck check;
};

DEVICE void run(const Parameters& p) {
  const Row row(p.rows);
  const Denominator denominator(row, p.logits);
  if (!row.leads(p.rows)) return;
  const int64 label = p.labels[row.index];
  const Real picked = p.check(label, p.rows.width) ? widen(p.logits[row.begin + label]) : Real(not_a_number());
  p.losses[row.index] = cast<T>(log(denominator.sum) - (picked - denominator.peak));
}
