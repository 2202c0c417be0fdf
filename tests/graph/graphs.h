#pragma once

// Making small graphs and reading their results.

#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <vector>

#include "weft/graph/primitives.h"
#include "weft/graph/traversal.h"
#include "weft/kernels/reference/reference.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {

using Numbers = std::vector<double>;

inline Variable floats(const Dims& dims) { return input("x", {f32, dims}); }

inline Variable numbers(const Shape& shape, const Numbers& values, DType dtype = f64) {
  return constant(Tensor::from(shape, values).cast(dtype));
}

inline Numbers computed(const Variable& y, Mode mode = Mode::evaluation) {
  return values_of(reference::evaluate({y}, {}, mode)[0]);
}

inline auto is_near(const Numbers& expected, double tolerance = 1e-12) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected);
}

inline std::string type_of(const Variable& x) { return to_string(x.type()); }

inline std::vector<std::string> names_of(const Variables& variables) {
  std::vector<std::string> names;
  for (const Variable& x : variables) names.push_back(x.name());
  return names;
}

inline int count_of(const Op& op, const Variables& roots) {
  int count = 0;
  for (const auto& node : sorted_nodes(roots)) count += node->is(op) ? 1 : 0;
  return count;
}

// As in "(ops_test.cpp:12)".
inline std::string here(Location location = Location::current()) {
  const std::string path = location.file_name();
  return "(" + path.substr(path.rfind('/') + 1) + ":" + std::to_string(location.line()) + ")";
}

}  // namespace weft::test
