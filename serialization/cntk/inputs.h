#pragma once

// Internal: the inputs of a CNTK model.

#include "weft/serialization/cntk/call.h"
#include "weft/serialization/model_file.h"

namespace weft::cntk {

// Makes an Input of each of the `used` vertices that is one, notes it among the values, and gives them in the order in
// which the model's author declared them.
Variables declare_inputs(Lowering& lowering, const std::vector<size_t>& used, const LoadOptions& options);

}  // namespace weft::cntk
