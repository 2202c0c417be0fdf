#include "weft/graph/passes/verify.h"

#include <algorithm>

#include "weft/tensor/text.h"

namespace weft {

void verify(const Graph& before, const Graph& after, std::string_view pass) {
  if (!std::ranges::equal(before.outputs, after.outputs, {}, &Variable::type, &Variable::type)) {
    fail("the pass {} changed the type of an output", pass);
  }
  for (const Update& update : after.updates) {
    if (update.state.type() != update.next.type()) {
      fail("the pass {} changed the type of the update of {}", pass, describe(update.state.node()));
    }
  }
  for (const auto& node : sorted_nodes(after.roots())) {
    const auto is_earlier = [&](const Variable& input) { return input.node().id < node->id; };
    if (!std::ranges::all_of(node->inputs, is_earlier) || node->op->infer(*node) != node->types) {
      fail("the pass {} left {} inconsistent", pass, describe(*node));
    }
  }
}

}  // namespace weft
