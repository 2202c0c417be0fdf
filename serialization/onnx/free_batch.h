#pragma once

// Internal: running a model that was saved for one sample on many. The batch size is then one of `Import::freed`.

#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

// Where one sample of `x` would be reshaped to `dims`, the sizes for the whole batch.
Dims with_batch(const Variable& x, Dims dims, const Dims& freed);

// The freed symbol that `dims` depend on, if any.
std::optional<Dim> batch_in(const Dims& dims, const Dims& freed);

// Fails if a sample's results depend on the other samples, or on its place among them.
void expect_samples_apart(Call& call, const Variables& results);

}  // namespace weft::onnx_import
