#pragma once

// Internal: checks the values of a run against a program's inputs.

#include <vector>

#include "weft/graph/symbol.h"
#include "weft/runtime/compiled.h"
#include "weft/tensor/value.h"

namespace weft {

struct RunArguments {
  Bindings bindings;
  std::vector<Tensor> tensors;  // The Function's inputs, then the offsets of each sequence axis.
};

RunArguments check_arguments(const Compiled& compiled, const Values& values);

}  // namespace weft
