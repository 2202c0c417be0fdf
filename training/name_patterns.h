#pragma once

// Internal: choosing Parameters by name.

#include <string>
#include <vector>

#include "weft/graph/variable.h"

namespace weft {

// Those whose names equal a pattern, or match it as a shell would. A pattern that matches none is an error.
Variables matching(const Variables& parameters, const std::vector<std::string>& patterns);

}  // namespace weft
