#pragma once

// Internal: the arrays of a file as leaves of a graph.

#include <string>
#include <utility>

#include "weft/graph/leaves.h"

namespace weft::lowering {

// A Parameter if `value` holds floats, else a Constant. Running statistics are not `trainable`. Nothing is copied, so
// the caller must not write to `value` afterwards.
inline Variable stored_weight(std::string name, const Tensor& value, bool trainable = true) {
  if (!is_floating(value.dtype())) return constant(value.alias(true), std::move(name));
  return parameter(std::move(name), value.alias(true), {.trainable = trainable});
}

}  // namespace weft::lowering
