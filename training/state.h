#pragma once

// Internal: the state of training, which lives in Parameters that are not trained and in the metadata of checkpoints.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "weft/graph/function.h"
#include "weft/serialization/model_file.h"

namespace weft {

// It takes no seed from the process-wide sequence, so making a Trainer leaves later models' weights as they would be.
Variable zeroed_state(std::string name, Type type);
// The same for one float64.
Variable scalar_state(std::string name);
void set_to_zero(const Variable& state);

// Whether it writes only some rows, and must go on touching no others.
bool is_lazy(const Update& update);
// The update's next value where the scalar `condition` holds, and otherwise the state as it is.
Variable next_if(const Variable& condition, const Update& update);

// The count under `key` in the metadata of the checkpoint at `path`. Anything else there is an error.
int64_t saved_count(const Metadata& metadata, std::string_view key, const std::filesystem::path& path);

}  // namespace weft
