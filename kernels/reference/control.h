#pragma once

// Internal: scan, cond and while_loop as obvious loops.

#include <functional>
#include <vector>

#include "weft/kernels/reference/table.h"

namespace weft::reference {

using BodyRunner = std::function<std::vector<Tensor>(const Function& body, const std::vector<Tensor>& arguments,
                                                     const Bindings& bindings)>;

// Fills the outputs of the call, or says that its node is none of the three.
bool run_control(const Call& call, const BodyRunner& run_body);

}  // namespace weft::reference
