#pragma once

// Internal: CNTK's models.

#include <string_view>

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft {

// Also true of v1 models and of optimizer state, which `read_cntk` refuses by name.
bool is_cntk(std::string_view bytes);
Model read_cntk(const MappedFile& file, const LoadOptions& options);

}  // namespace weft
