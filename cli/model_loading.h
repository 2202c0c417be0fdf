#pragma once

// Internal: the model that a file, --shape, --params and --cut describe.

#include "weft/cli/commands.h"
#include "weft/serialization/model_file.h"

namespace weft::cli {

// The files of --input serve as examples.
Model model_of(const Options& options);

}  // namespace weft::cli
