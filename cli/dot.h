#pragma once

// Internal: drawing a graph.

#include <string>

#include "weft/graph/function.h"

namespace weft::cli {

// In Graphviz's DOT language. Names are shown as they are, whatever characters they hold.
std::string to_dot(const Function& function);

}  // namespace weft::cli
