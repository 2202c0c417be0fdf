#pragma once

// Internal: the contracts of sequence_primitives.h that all kernels on the host share.

#include <cstdint>
#include <span>

#include "weft/graph/node.h"
#include "weft/kernels/reference/arithmetic.h"

namespace weft::reference {

// Each throws what is wrong.
void check_offsets(std::span<const int64_t> offsets, int64_t tokens);
void check_not_negative(const Node& checked, std::span<const int64_t> values);
void check_sorted_count(int64_t count, int64_t length);

// The order of `op::argsort`.
template <class T>
bool sorts_before(T a, T b) {
  return a < b || (arithmetic::is_nan(b) && !arithmetic::is_nan(a));
}

}  // namespace weft::reference
