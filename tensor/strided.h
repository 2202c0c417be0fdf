#pragma once

// Internal: walking strided memory. The layouts given here are never empty.

#include <cstddef>
#include <cstdint>
#include <functional>

#include "weft/tensor/tensor.h"

namespace weft {

// A range of bytes, relative to the first element.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  size_t size() const { return static_cast<size_t>(end - begin); }
};

// The least range that holds every element. An overflow is an error.
Extent extent_of(const Layout& layout);

// Visits the longest gapless ranges that the elements make up.
void for_each_block(const Layout& layout, const std::function<void(Extent)>& visit);

// Copies the elements of `source`, which lie as `layout` says. Both sides are on the host, and do not overlap.
void copy_strided(std::byte* target, const Strides& target_strides, const std::byte* source, const Layout& layout);

}  // namespace weft
