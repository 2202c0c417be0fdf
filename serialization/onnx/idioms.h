#pragma once

// Internal: composites that exporters spell out. Each is recognized at its last node, as that is lowered, so the nodes
// before it are left without readers.

#include <optional>

#include "weft/graph/node.h"
#include "weft/serialization/lowering/matching.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {

// The composite that `y` is, or else `y`.
Variable recognized(const Variable& y, const Scope& scope);

// Null unless `y` is `softmax(scale * q k^T + mask) v`, with a mask that is causal, the same for all queries, or both.
Variable as_attention(const Variable& y, const Scope& scope);

// For matching. All look through names.

// The number that every element of `x` is.
std::optional<double> number_of(const Variable& x);

struct Scaled {
  Variable x;
  double factor = 1;
};

// `y` as a multiple of a variable of its own type, by one multiplication or division at most.
Scaled as_scaled(const Variable& y);

}  // namespace weft::onnx_import
