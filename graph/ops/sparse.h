#pragma once

#include <string>

#include "weft/graph/variable.h"

namespace weft {

// An Input of floats, [rows, width] or packed [tokens, width], that each run supplies as a sparse Tensor or as a dense
// one. As the left factor of `matmul`, transposed or not, and so in `dense` and `embedding`, it costs only its stored
// entries. Other operators read a dense copy, which plans and profiles show as "densify".
Variable sparse_input(std::string name, Type type, Location location = Location::current());

// Whether `x` is a sparse Input, perhaps under another name.
bool is_sparse(const Variable& x);

}  // namespace weft
