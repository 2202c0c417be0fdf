#pragma once

#include <cstdint>

#include "weft/graph/layers/layer.h"
#include "weft/graph/ops/sequences.h"

namespace weft::sequence {

// The operator `sequence::conv` as a layer, with "weight" [channels, in, window] and "bias", which start as `conv`'s.
Layer conv(int64_t channels, int64_t window, const ConvOptions& options = {});

}  // namespace weft::sequence
