#include "weft/graph/ops/markers.h"

#include <utility>

#include "weft/graph/function.h"
#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

Types infer_identity(const Node& node) {
  expect_inputs(node, 1);
  return {node.inputs[0].type()};
}

Variables first_input_gradient(const Backward& backward) {
  Variables gradients(backward.inputs.size());
  gradients[0] = backward.seed();
  return gradients;
}

Types infer_by_mode(const Node& node) {
  expect_inputs(node, 2);
  expect_type(node.inputs[1], node.inputs[0].type(), "the value in training");
  return {node.inputs[0].type()};
}

// Differentiation takes one mode at a time, and asks only for that mode's input.
Variables by_mode_gradient(const Backward& backward) { return {backward.seed(), backward.seed()}; }

Types infer_with_update(const Node& node) {
  expect_inputs(node, 3);
  const Variable& state = node.inputs[1];
  if (!state.node().is(op::parameter)) fail("expected the state to be a Parameter, but got {}", describe(state.node()));
  expect_type(node.inputs[2], state.type(), "the next value");
  return {node.inputs[0].type()};
}

// The gradient function takes y, dy and then the node's other inputs. It gives gradients for the first "count" of
// those.
Types infer_custom_gradient(const Node& node) {
  const Function& body = node.attributes.function("gradient");
  const int64_t count = node.attributes.integer("count");
  if (count < 0 || count >= std::ssize(node.inputs) || count != std::ssize(body.outputs()) ||
      body.inputs().size() != node.inputs.size() + 1) {
    fail("expected a gradient function with {} inputs and {} outputs, but got one with {} and {}",
         node.inputs.size() + 1, count, body.inputs().size(), body.outputs().size());
  }
  return {node.inputs[0].type()};
}

Variables apply_custom_gradient(const Backward& backward) {
  Variables arguments = backward.inputs;
  arguments[0] = backward.seed();
  arguments.insert(arguments.begin(), backward.outputs[0]);
  Variables gradients = backward.node.attributes.function("gradient")(arguments);
  gradients.insert(gradients.begin(), Variable());
  gradients.resize(backward.inputs.size());
  return gradients;
}

}  // namespace

const Op& op::identity = define({.name = "identity", .infer = infer_identity, .gradient = first_input_gradient});
const Op& op::stop_gradient = define({.name = "stop_gradient", .infer = infer_identity});
const Op& op::custom_gradient =
    define({.name = "custom_gradient", .infer = infer_custom_gradient, .gradient = apply_custom_gradient});
const Op& op::by_mode = define({.name = "by_mode", .infer = infer_by_mode, .gradient = by_mode_gradient});
const Op& op::with_update =
    define({.name = "with_update", .infer = infer_with_update, .gradient = first_input_gradient});

Variable named(const Operand& x, std::string name) {
  const CallSite site("named", x);
  return make_node(op::identity, {x}, {}, std::move(name))[0];
}

Variable by_mode(const Operand& in_evaluation, const Operand& in_training) {
  const CallSite site("by_mode", in_evaluation);
  return apply(op::by_mode, in_one_dtype(in_evaluation, in_training));
}

Variable with_update(const Operand& x, const Variable& state, const Variable& next) {
  const CallSite site("with_update", x);
  return apply(op::with_update, {x, state, next});
}

Variable stop_gradient(const Operand& x) {
  const CallSite site("stop_gradient", x);
  return apply(op::stop_gradient, {x});
}

Variable custom_gradient(const Operand& y, const Variables& inputs, const GradientFunction& gradient) {
  auto stand_in = [&](const char* name, const Variable& x) { return placeholder(name, x.type(), y.location()); };
  Variables arguments = {stand_in("y", y), stand_in("dy", y)};
  Variables stand_ins;
  for (const Variable& x : inputs) stand_ins.push_back(stand_in("x", x));
  // The call site opens after this, so that the nodes of the user's function point at its own lines.
  const Variables given = gradient ? gradient(stand_ins, arguments[0], arguments[1]) : Variables();

  const CallSite site("custom_gradient", y);
  if (given.size() != inputs.size()) reject("expected {} gradients, but got {}", inputs.size(), given.size());
  Variables node_inputs = {y};
  Variables results;
  for (const bool has_gradient : {true, false}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (static_cast<bool>(given[i]) != has_gradient) continue;
      node_inputs.push_back(inputs[i]);
      arguments.push_back(stand_ins[i]);
      if (!has_gradient) continue;
      checking([&] { expect_type(given[i], inputs[i].type(), text("gradient {}", i)); });
      results.push_back(given[i]);
    }
  }
  if (results.empty()) return stop_gradient(y);

  const Closure closure = close_over(arguments, results);
  node_inputs.insert(node_inputs.end(), closure.captured.begin(), closure.captured.end());
  return apply(op::custom_gradient, node_inputs, {{"gradient", closure.body}, {"count", std::ssize(results)}});
}

}  // namespace weft
