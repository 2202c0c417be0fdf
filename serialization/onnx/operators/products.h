#pragma once

// Internal: the matrix products that other families build on.

#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

// `matmul`, for sizes that may only turn out to agree in the run.
Variable matrix_product(const Variable& a, const Variable& b);

// `x`, with its last two axes, if it has two, swapped if the attribute `name` says so.
Variable transposed_if(Call& call, std::string_view name, const Variable& x);

}  // namespace weft::onnx_import
