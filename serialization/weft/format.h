#pragma once

// Internal: the .weft format, which docs/format.md describes.

#include <filesystem>
#include <string_view>

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft {

bool is_weft(std::string_view bytes);
Model read_weft(const MappedFile& file, const LoadOptions& options);
void write_weft(const Model& model, const std::filesystem::path& path);

}  // namespace weft
