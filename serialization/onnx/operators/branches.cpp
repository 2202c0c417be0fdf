// If.

#include <algorithm>
#include <unordered_set>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/scope.h"
#include "weft/serialization/onnx/table.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

// What the nodes from `first_id` on read from outside. As the operands of `cond`, they keep those nodes in its
// branches. A branch cannot let data decide a size, so then there are none, and both are computed before one is picked.
Variables outside_reads(const Variables& results, uint64_t first_id) {
  Variables operands;
  std::unordered_set<Variable> seen;
  for (const auto& node : nodes_since(results, first_id)) {
    if (node->is(op::range)) return {};
    for (const Variable& input : node->inputs) {
      if (input.node().id < first_id && input.kind() != Variable::Kind::constant && seen.insert(input).second) {
        operands.push_back(input);
      }
    }
  }
  return operands;
}

Variable padded_to(Variable x, const Dims& dims) {
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) x = pad(x, axis, 0, dims[axis] - x.dim(axis));
  return x;
}

// The branches of `cond` have one type, so results of different sizes are padded to the larger and cut afterwards.
Variables branch_in_run(Scope& scope, const Variable& condition, const GraphDef& then, const GraphDef& otherwise) {
  const uint64_t first_id = scalar(0).node().id;
  Variables first = scope.tensors(scope.run_subgraph(then, {}));
  Variables second = scope.tensors(scope.run_subgraph(otherwise, {}));
  const Types first_types = types_of(first);
  const Types second_types = types_of(second);
  if (!std::ranges::equal(first, second, {}, &Variable::rank, &Variable::rank)) {
    fail("its condition is known only in the run, but its branches give {} and {}", first_types, second_types);
  }
  for (size_t i = 0; i < first.size(); ++i) {
    Dims larger;
    std::ranges::transform(first[i].dims(), second[i].dims(), std::back_inserter(larger), max_of);
    first[i] = padded_to(first[i], larger);
    second[i] = padded_to(second[i], larger);
  }
  const Variables operands = outside_reads(joined(first, second), first_id);
  const auto branch = [&](const Variables& results) {
    return [&](const Variables& arguments) {
      Replacements swaps;
      for (size_t i = 0; i < operands.size(); ++i) swaps.emplace_back(operands[i], arguments[i]);
      return substitute(results, swaps);
    };
  };
  Variables results = cond(condition, operands, branch(first), branch(second));
  for (size_t i = 0; i < results.size(); ++i) {
    for (int64_t axis = 0; axis < std::ssize(results[i].dims()); ++axis) {
      const Dim& a = first_types[i].dims[axis];
      const Dim& b = second_types[i].dims[axis];
      if (a != b)
        results[i] = slice(results[i], axis, 0, scope.sizes().sizes(where(condition, size_value(a), size_value(b)))[0]);
    }
  }
  return results;
}

Variables lower_if(Call& call) {
  Scope& scope = call.scope();
  const Variable condition = reshape_agreeing(call.input(0), {});
  const GraphDef& then = call.graph("then_branch");
  const GraphDef& otherwise = call.graph("else_branch");
  std::optional<Tensor> holds = scope.sizes().known(condition);
  try {
    if (!holds) return branch_in_run(scope, condition, then, otherwise);
  } catch (const Error&) {
    holds = scope.sizes().fixed(condition);
    if (!holds) throw;
  }
  return give(call, scope.run_subgraph(holds->item() != 0 ? then : otherwise, {}));
}

const Family family("Control flow",
                    {{"If", lower_if, 1,
                      "Branches that give sequences or differ in rank, if only the run knows the condition"}});

}  // namespace
}  // namespace weft::onnx_import
