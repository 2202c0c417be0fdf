#pragma once

// Internal: `scan` over sequences of one length, which need neither packing nor sorting.

#include "weft/graph/ops/scan.h"

namespace weft {

// The inputs and outputs are [time, batch, ...], and all states [batch, ...]. It makes no sequence axis, so it can be
// in a body.
ScanResult padded_scan(const Variables& inputs, const Variables& initial_states, const StepFunction& step,
                       const ScanOptions& options = {}, Location location = Location::current());

}  // namespace weft
