#pragma once

// An operator case as a graph with values for its inputs.

#include "weft/kernels/reference/reference.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {

struct OperatorGraph {
  // With `freezes`, the inputs after the first are Constants, as a model's weights are in inference.
  OperatorGraph(const OperatorCase& operator_case, DType dtype, bool freezes = false);

  // The gradients of the floating-point `ys` for each floating-point input so far, or nothing if there is none of
  // either. Their seeds become further inputs.
  Variables differentiate(const Variables& ys);

  Variables inputs() const;

  reference::Feeds feeds;
  Variables outputs;
};

// `data` in the place of the data of `value`, with the same offsets if it has any.
Value with_data(const Value& value, const Tensor& data);

}  // namespace weft::test
