#pragma once

// Internal: writing ONNX files.

#include <cstddef>
#include <filesystem>

#include "weft/serialization/model_file.h"

namespace weft {

void write_onnx(const Model& model, const std::filesystem::path& path);

// If the whole model would take more than `most_bytes`, its larger tensors go to a sibling named `path` + ".data".
void write_onnx_within(size_t most_bytes, const Model& model, const std::filesystem::path& path);

}  // namespace weft
