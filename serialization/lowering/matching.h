#pragma once

// Internal: what the importers and the exporter ask when they look for a pattern.

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "weft/graph/primitives.h"

namespace weft {

inline bool is_among(std::string_view op_type, std::initializer_list<std::string_view> op_types) {
  return std::ranges::count(op_types, op_type) != 0;
}

// What `x` is under its names.
inline Variable unnamed(Variable x) {
  while (x.node().is(op::identity)) x = Variable(x.node().inputs[0]);
  return x;
}

// Empty unless `y`, under its names, is the first result of `op`.
inline Variables operands_of(const Variable& y, const Op& op) {
  const Variable result = unnamed(y);
  return result.node().is(op) && result.index() == 0 ? result.node().inputs : Variables();
}

inline Variables operands_of(const Variable& y, ScalarOp op) { return operands_of(y, op_of(op)); }

}  // namespace weft
