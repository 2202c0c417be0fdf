#pragma once

// Internal: MXNet's entry in the table of formats.

#include <string_view>

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft {

// A symbol file; or a .params file, which reads as any other file of bare arrays does.
bool is_mxnet(std::string_view bytes);
Model read_mxnet(const MappedFile& file, const LoadOptions& options);

}  // namespace weft
