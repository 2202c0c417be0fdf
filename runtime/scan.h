#pragma once

// Internal: runs a scan, step by step.

#include "weft/runtime/control.h"

namespace weft {

void run_scan(const ControlCall& call);

}  // namespace weft
