#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace weft {

// A number for each spatial axis, as in `{3, 5}`, or a single one that stands for all of them.
struct PerAxis {
  PerAxis() = default;
  template <std::integral Integer>
  PerAxis(Integer all) : values{static_cast<int64_t>(all)} {}
  PerAxis(std::initializer_list<int64_t> each) : values(each) {}
  PerAxis(std::vector<int64_t> each) : values(std::move(each)) {}

  std::vector<int64_t> values;  // Empty for the option's default.
};

}  // namespace weft
