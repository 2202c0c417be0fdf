#pragma once

// Internal: the ready models under the names that configs use.

#include "weft/training/config/model.h"

namespace weft {

ModelRegistry ready_models();

}  // namespace weft
