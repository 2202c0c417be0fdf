#pragma once

// Internal: what a config must keep for its run to be resumed.

#include "weft/training/config/dataset.h"

namespace weft {

// The keys that decide the model and the batches, and checksums of the files behind them.
Metadata identity_of(const Config& config, const Dataset& train);

}  // namespace weft
