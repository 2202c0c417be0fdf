#pragma once

// Internal: the numbers of a Fill. Every device repeats these formulas, in float64, and then rounds once to the dtype
// as `convert` does.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "weft/tensor/driver.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/tensor.h"

namespace weft {

// A new dense tensor, filled on its device.
Tensor filled(DType dtype, Shape shape, const Fill& fill, Device device = {});

inline double uniform_draw(uint64_t seed, uint64_t index) { return unit_float(philox(seed, 0, index / 4)[index % 4]); }

// Box and Muller's transform of the first two words of the element's own block.
inline double normal_draw(uint64_t seed, uint64_t index, uint64_t attempt = 0) {
  const auto words = philox(seed, attempt, index);
  const double radius = std::sqrt(-2 * std::log((words[0] + 1.0) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * (words[1] * 0x1p-32));
}

// The first of the attempts 0, 1, 2... that lies in [-2, 2].
inline double truncated_normal_draw(uint64_t seed, uint64_t index) {
  for (uint64_t attempt = 0;; ++attempt) {
    const double draw = normal_draw(seed, index, attempt);
    if (std::abs(draw) <= 2) return draw;
  }
}

inline double fill_element(const Fill& fill, uint64_t index) {
  switch (fill.kind) {
    case Fill::Kind::uniform: return fill.offset + fill.scale * uniform_draw(fill.seed, index);
    case Fill::Kind::normal: return fill.offset + fill.scale * normal_draw(fill.seed, index);
    case Fill::Kind::truncated_normal: return fill.offset + fill.scale * truncated_normal_draw(fill.seed, index);
    case Fill::Kind::constant: break;
  }
  return fill.offset;
}

}  // namespace weft
