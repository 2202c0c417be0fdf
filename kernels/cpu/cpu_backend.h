#pragma once

// Internal: the tuned CPU backend.

#include "weft/kernels/backend.h"
#include "weft/kernels/devices.h"

namespace weft::cpu {

const Backend& backend();
DeviceReport report();

}  // namespace weft::cpu
