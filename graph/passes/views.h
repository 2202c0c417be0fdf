#pragma once

// Internal: where the elements of a variable lie, in symbolic terms.

#include <optional>

#include "weft/graph/node.h"

namespace weft {

// Every computed value is dense and row-major. The view operators only change how one is read.
struct View {
  Variable base;  // The computed value, or the leaf.
  Dims dims;
  Dims strides;
  Dim offset;

  static View whole(const Variable& base);

  // What the view operator `node` makes of this view; nothing for a reshape that strides cannot express.
  std::optional<View> through(const Node& node) const;

  bool is_dense() const;
  // Dense, and all of the base.
  bool is_whole() const;
};

}  // namespace weft
