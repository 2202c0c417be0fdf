#pragma once

// Internal: the state of training, which lives in Parameters that are not trained and in the metadata of checkpoints.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "weft/graph/variable.h"
#include "weft/serialization/model_file.h"

namespace weft {

// It takes no seed from the process-wide sequence, so making a Trainer leaves later models' weights as they would be.
Variable zeroed_state(std::string name, Type type);
// The same for one float64.
Variable scalar_state(std::string name);
void set_to_zero(const Variable& state);

// The count under `key` in the metadata of the checkpoint at `path`. Anything else there is an error.
int64_t saved_count(const Metadata& metadata, std::string_view key, const std::filesystem::path& path);

}  // namespace weft
