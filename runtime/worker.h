#pragma once

// Internal: the thread that does a device's asynchronous work.

#include <functional>

#include "weft/tensor/device.h"

namespace weft {

// Jobs of one device run in the order of their submission. A job does not throw.
void submit_to_worker(Device device, std::function<void()> job);

}  // namespace weft
