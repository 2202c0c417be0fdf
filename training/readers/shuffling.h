#pragma once

// Internal: the order of an epoch.

#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "weft/tensor/philox.h"

namespace weft {

// 0 to count - 1, shuffled if there is a seed. Not by std::shuffle, whose order differs between standard libraries.
inline std::vector<int64_t> reading_order(size_t count, std::optional<uint64_t> seed) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (; seed && count > 1; --count) std::swap(order[count - 1], order[derive_seed(*seed, count) % count]);
  return order;
}

}  // namespace weft
