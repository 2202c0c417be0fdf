#include "weft/graph/ops/bodies.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

void check_no_update(const Node& node) {
  if (node.is(op::with_update)) fail("{} updates a Parameter, which a body cannot", describe(node));
}

}  // namespace

Types types_of(std::span<const Variable> variables) {
  Types types;
  for (const Variable& variable : variables) types.push_back(variable.type());
  return types;
}

void expect_types(std::string_view what, const Types& expected, const Types& actual) {
  const auto agree = [](const Type& a, const Type& b) {
    return a.dtype == b.dtype && std::ranges::equal(a.dims, b.dims, unify);
  };
  if (!std::ranges::equal(expected, actual, agree)) fail("expected {} of {}, got {}", what, expected, actual);
}

Variables placeholders_like(std::span<const Variable> variables) {
  Variables placeholders;
  for (const Variable& variable : variables) placeholders.push_back(placeholder(variable.name(), variable.type()));
  return placeholders;
}

NodeSet descendants(const NodeList& nodes, const Variables& sources) {
  NodeSet found;
  for (const Variable& source : sources) found.insert(&source.node());
  const auto is_found = [&](const Variable& input) { return found.contains(&input.node()); };
  for (const auto& node : nodes) {
    if (std::ranges::any_of(node->inputs, is_found)) found.insert(node.get());
  }
  return found;
}

Closure close_body(const Variables& arguments, const Variables& results) {
  const NodeList nodes = sorted_nodes(results);
  const NodeSet inside = descendants(nodes, arguments);
  for (const auto& node : nodes) {
    if (inside.contains(node.get())) checking([&] { check_no_update(*node); });
  }
  return close_over(arguments, results);
}

void check_body(const Function& body) {
  for (const auto& node : sorted_nodes(body.outputs())) {
    check_no_update(*node);
    if (node->is(op::range)) fail("{} lets data decide a size, which a body cannot", describe(*node));
    const bool is_listed = std::ranges::find(body.inputs(), Variable(node)) != body.inputs().end();
    if (node->is(op::parameter) || node->is(op::random_key) || node->is(op::offsets) ||
        (node->is(op::placeholder) && !is_listed)) {
      fail("the body uses {}, which is not among its inputs", describe(*node));
    }
  }
}

}  // namespace weft
