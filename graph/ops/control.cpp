#include "weft/graph/ops/control.h"

#include <algorithm>

#include "weft/graph/control_primitives.h"
#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/primitives.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

std::span<const Variable> after_condition(const Node& node) {
  if (node.inputs.empty() || node.inputs[0].type() != Type{boolean, {}})
    fail("expected a bool scalar as the condition");
  return std::span(node.inputs).subspan(1);
}

Types infer_cond(const Node& node) {
  const Function& then = node.attributes.function("then");
  const Function& otherwise = node.attributes.function("otherwise");
  for (const Function* branch : {&then, &otherwise}) {
    check_body(*branch);
    expect_types("operands", types_of(branch->inputs()), types_of(after_condition(node)));
  }
  if (then.outputs().empty()) fail("expected at least one result");
  expect_types("the second branch to give results", types_of(then.outputs()), types_of(otherwise.outputs()));
  return types_of(then.outputs());
}

// The branch that ran is computed again inside its gradient, so nothing is kept for a branch that did not.
Variables cond_gradient(const Backward& backward) {
  Variables seeds;
  for (const Variable& seed : backward.seeds) {
    if (seed) seeds.push_back(seed);
  }
  const auto operands = std::span(backward.inputs).subspan(1);
  const auto gradient_of = [&](const char* name) {
    const Function& branch = backward.node.attributes.function(name);
    Variables outputs;
    Variables wanted;
    for (size_t i = 0; i < backward.seeds.size(); ++i) {
      if (backward.seeds[i]) outputs.push_back(branch.outputs()[i]);
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (backward.needs[1 + i]) wanted.push_back(branch.inputs()[i]);
    }
    const Variables arriving = placeholders_like(seeds);
    return std::make_shared<const Function>(joined(branch.inputs(), arriving), gradients(outputs, arriving, wanted));
  };
  const Variables found = make_node(op::cond, joined(backward.inputs, seeds),
                                    {{"then", gradient_of("then")}, {"otherwise", gradient_of("otherwise")}});
  Variables result(backward.inputs.size());
  auto next = found.begin();
  for (size_t i = 1; i < result.size(); ++i) {
    if (backward.needs[i]) result[i] = *next++;
  }
  return result;
}

Types infer_while(const Node& node) {
  const Function& body = node.attributes.function("body");
  check_body(body);
  expect_types("operands", types_of(body.inputs()), types_of(after_condition(node)));
  const size_t count = body.outputs().size();
  if (count < 2 || count > node.inputs.size()) fail("expected a next value for each state, and at least one state");
  const Types types = types_of(std::span(node.inputs).first(count));
  expect_types("a condition and next states", types, types_of(body.outputs()));
  return types;
}

Variables while_gradient(const Backward& backward) {
  fail("{} has no gradient: use scan, or stop_gradient on its results", describe(backward.node));
}

// Swaps each random key that `roots` made after the uint64 `round` for one that differs from round to round.
Replacements keys_by_round(const Variables& roots, const Variable& round) {
  constexpr uint64_t spreading = 0x9E3779B97F4A7C15;  // Keeps the rounds of nested loops apart.
  Replacements keys;
  for (const auto& node : nodes_since(roots, round.node().id)) {
    if (!node->is(op::random_key)) continue;
    const Variable key(node);
    keys.emplace_back(key, key * constant(Tensor::from<uint64_t>({2}, {spreading, 1})) +
                               round * constant(Tensor::from<uint64_t>({2}, {1, 0})));
  }
  return keys;
}

// `results` are the condition and the next states, in terms of `arguments`.
Variables loop_from(const Variables& states, const Variables& arguments, const Variables& results) {
  const auto holds_for = [&](const Variables& values) {
    Replacements replacements;
    for (size_t i = 0; i < values.size(); ++i) replacements.emplace_back(arguments[i], values[i]);
    return substitute({results[0]}, replacements);
  };
  const Variables next(results.begin() + 1, results.end());
  const Closure closure = close_body(arguments, joined(holds_for(next), next));
  return make_node(op::while_loop, joined(holds_for(states), states, closure.captured), {{"body", closure.body}});
}

}  // namespace

const Op& op::cond = define({.name = "cond", .infer = infer_cond, .gradient = cond_gradient});
const Op& op::while_loop = define({.name = "while_loop", .infer = infer_while, .gradient = while_gradient});

Variables cond(const Operand& condition, const Variables& operands, const BodyFunction& then,
               const BodyFunction& otherwise) {
  const Variables arguments = placeholders_like(operands);
  const Variables first = then(arguments);
  const Variables second = otherwise(arguments);
  const CallSite site("cond", condition);
  // Closed together, so that both branches take the same inputs.
  const Closure closure = close_body(arguments, joined(first, second));
  const auto branch = [&](size_t begin, size_t count) {
    const auto outputs = std::span(closure.body->outputs()).subspan(begin, count);
    return std::make_shared<const Function>(closure.body->inputs(), joined(outputs));
  };
  return make_node(op::cond, joined(Variables{condition}, operands, closure.captured),
                   {{"then", branch(0, first.size())}, {"otherwise", branch(first.size(), second.size())}});
}

Variables while_loop(const Variables& states, const std::function<Variable(const Variables& states)>& condition,
                     const BodyFunction& step, Location location) {
  const Variable round = placeholder("round", {u64, {}}, location);
  Variables arguments = placeholders_like(states);
  const Variable holds = condition(arguments);
  const Variables next = step(arguments);
  const CallSite site("while_loop", location);
  if (types_of(next) != types_of(states)) {
    CallSite::reject(text("expected next states of {}, got {}", types_of(states), types_of(next)));
  }
  Variables initial = states;
  Variables results = joined(Variables{holds}, next);
  if (const Replacements keys = keys_by_round(results, round); !keys.empty()) {
    initial.push_back(scalar(0, u64));
    arguments.push_back(round);
    results = joined(substitute(results, keys), Variables{round + 1});
  }
  results = loop_from(initial, arguments, results);
  return {results.begin() + 1, results.begin() + 1 + std::ssize(states)};
}

}  // namespace weft
