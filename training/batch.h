#pragma once

#include <functional>
#include <map>
#include <string>

#include "weft/tensor/value.h"

namespace weft {

// The values of one step, by the name of the Input that takes each. Values that no Input takes are passed over.
using Batch = std::map<std::string, Value, std::less<>>;

}  // namespace weft
