// The formulas of tensor/fill.h. Needs T.

#include "philox.cuh"

enum class Kind : int64 { constant, uniform, normal, truncated_normal };

struct Parameters {
  T* target;
  int64 count;
  Kind kind;
  double offset;
  double scale;
  uint64 seed;
};

DEVICE double normal_draw(uint64 seed, uint64 index, uint64 attempt) {
  const auto words = philox(seed, attempt, index);
  const double radius = sqrt(-2 * log((words[0] + 1.0) * 0x1p-32));
  return radius * cos(2 * 3.14159265358979323846 * (words[1] * 0x1p-32));
}

DEVICE double draw(const Parameters& p, uint64 index) {
  if (p.kind == Kind::uniform) return unit_float(philox(p.seed, 0, index / 4)[index % 4]);
  for (uint64 attempt = 0;; ++attempt) {
    const double value = normal_draw(p.seed, index, attempt);
    if (p.kind == Kind::normal || fabs(value) <= 2) return value;
  }
}

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.count, [&](int64 i) {
    p.target[i] = cast<T>(p.kind == Kind::constant ? p.offset : p.offset + __dmul_rn(p.scale, draw(p, i)));
  });
}
