#pragma once

// Internal: which elements of one channels-last image each pooled pixel reads.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/tensor/shape.h"

namespace weft::cpu {

struct PoolingWindows {
  PoolingWindows(const Attributes& attributes, const Shape& x, const Shape& y);

  int64_t pixels() const { return std::ssize(starts) - 1; }
  std::span<const ptrdiff_t> taps_of(int64_t pixel) const {
    return {taps.data() + starts[pixel], taps.data() + starts[pixel + 1]};
  }
  float divisor_of(int64_t pixel) const {
    return static_cast<float>(fixed_divisor != 0 ? fixed_divisor : starts[pixel + 1] - starts[pixel]);
  }

  int64_t channels = 0;
  int64_t x_elements = 0;
  int64_t fixed_divisor = 0;
  bool is_max = false;
  bool is_partition = false;    // Whether each position is in exactly one window.
  std::vector<ptrdiff_t> taps;  // Offsets of positions inside the image, window after window.
  std::vector<int64_t> starts = {0};
};

}  // namespace weft::cpu
