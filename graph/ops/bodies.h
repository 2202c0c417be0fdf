#pragma once

// Internal: what the control operators share.

#include <span>
#include <string_view>
#include <unordered_set>

#include "weft/graph/traversal.h"

namespace weft {

Types types_of(std::span<const Variable> variables);

// Throws, naming `what`, unless the types agree.
void expect_types(std::string_view what, const Types& expected, const Types& actual);

// A Placeholder of the type of each.
Variables placeholders_like(std::span<const Variable> variables);

using NodeSet = std::unordered_set<const Node*>;

// The nodes of `sources`, and those among the sorted `nodes` that depend on them.
NodeSet descendants(const NodeList& nodes, const Variables& sources);

// `close_over`, for a body that may update no Parameter.
Closure close_body(const Variables& arguments, const Variables& results);

// Rejects what only the whole program can do: updating a Parameter, and letting data decide a size.
void check_body(const Function& body);

template <class... Parts>
Variables joined(const Parts&... parts) {
  Variables all;
  (all.insert(all.end(), parts.begin(), parts.end()), ...);
  return all;
}

}  // namespace weft
