#pragma once

// Internal: reading ONNX models, which docs/onnx.md describes.

#include <string_view>

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft {

bool is_onnx(std::string_view bytes);
Model read_onnx(const MappedFile& file, const LoadOptions& options);

}  // namespace weft
