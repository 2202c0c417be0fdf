#pragma once

// Internal: obvious loops for every primitive and dtype. They are the oracle of the tests, fold constants, and serve
// the CPU backend for rare dtypes.

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "weft/kernels/backend.h"
#include "weft/tensor/value.h"

namespace weft::reference {

using Feeds = std::vector<std::pair<Variable, Value>>;

// Computes `outputs` node by node on the host, with no pass and no plan. Composites decompose, updates are ignored, and
// the random key is {seed, 0}.
std::vector<Tensor> evaluate(const Variables& outputs, const Feeds& feeds = {}, Mode mode = Mode::evaluation,
                             uint64_t seed = 0);

// A kernel for any primitive, on host memory of any strides.
std::unique_ptr<Kernel> make_kernel(const Signature& signature);

// One elementwise operation over `count` adjacent elements. The result may be the memory of an operand of its dtype.
using ScalarLoop = void (*)(void* result, const void* a, const void* b, const void* c, size_t count);

// `operand` is the dtype of the last operand.
ScalarLoop scalar_loop(ScalarOp op, DType operand, DType result);

}  // namespace weft::reference
