#pragma once

// Internal: what a config must keep for its run to be resumed.

#include "weft/training/config/dataset.h"

namespace weft {

// The keys that decide the model, the batches and the loss, and checksums of the files behind them. `watched` is the
// split, if any, whose figures are compared from epoch to epoch.
Metadata identity_of(const Config& config, const Dataset& train, const Dataset* watched);

}  // namespace weft
