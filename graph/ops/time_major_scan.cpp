#include "weft/graph/ops/time_major_scan.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "weft/graph/control_primitives.h"
#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

Variables firsts(const Replacements& pairs) {
  Variables result;
  for (const auto& pair : pairs) result.push_back(pair.first);
  return result;
}

Variables seconds(const Replacements& pairs) {
  Variables result;
  for (const auto& pair : pairs) result.push_back(pair.second);
  return result;
}

// A view is as cheap to take again, from the stacked value, as to stack.
bool is_stackable(const Variable& variable) {
  const Node& node = variable.node();
  return has_rows(variable) && !is_view(node) && !node.is(op::split);
}

// `roots` on all tokens at once, given what stands for the step's values there.
Variables on_all_tokens(const Variables& roots, Replacements stacked, const ScanStep& step) {
  stacked.insert(stacked.end(), step.captured.begin(), step.captured.end());
  stacked.emplace_back(placeholder({}, {f32, {scan_row_count()}}), placeholder({}, {f32, {step.tokens}}));
  return substitute(roots, stacked);
}

// The values with rows that the loop reads but need not compute.
Variables hoistable(const ScanStep& step) {
  const NodeList nodes = sorted_nodes(step.next_states);
  NodeSet inside = descendants(nodes, firsts(step.states));
  Variables found;
  std::unordered_set<Variable> seen;
  const auto visit = [&](const Variable& value) {
    const Node& node = value.node();
    if (inside.contains(&node) || std::ranges::none_of(value.dims(), depends_on_rows)) return;
    if (!is_stackable(value) || (step.keeps_elementwise && node.op->scalar)) {
      inside.insert(&node);
    } else if (seen.insert(value).second) {
      found.push_back(value);
    }
  };
  std::ranges::for_each(step.next_states, visit);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (inside.contains(node->get())) std::ranges::for_each((*node)->inputs, visit);
  }
  return found;
}

Types infer_scan(const Node& node) {
  const Function& body = node.attributes.function("body");
  const Dims& axis = node.attributes.dims();
  const int64_t sequences = node.attributes.integer("sequences");
  const int64_t states = node.attributes.integer("states");
  node.attributes.integer("reverse");
  check_body(body);
  if (axis.size() != 1 || sequences < 0 || states < 1 || std::cmp_greater(states, body.outputs().size()) ||
      sequences > std::ssize(body.inputs()) - states || node.inputs.size() != 1 + body.inputs().size() ||
      node.inputs[0].dtype() != i64 || node.inputs[0].rank() != 1) {
    fail("expected offsets and an input for each of the body's, with at least one state");
  }
  const ScanParts<Variable> parts(node, body.inputs());
  if (!std::ranges::all_of(joined(parts.sequences, parts.states, body.outputs()), has_rows)) {
    fail("expected the body's sequences, states and results to have a row for each sequence");
  }
  const Dim batch = node.inputs[0].dim(0) - 1;
  Types inputs = types_of(body.inputs());
  Types outputs = types_of(body.outputs());
  expect_types("next states", types_of(parts.states), {outputs.begin(), outputs.begin() + states});
  for (int64_t i = 0; i < sequences + states; ++i) inputs[i].dims[0] = i < sequences ? axis[0] : batch;
  for (int64_t i = 0; i < std::ssize(outputs); ++i) outputs[i].dims[0] = i < states ? batch : axis[0];
  expect_types("inputs", inputs, types_of(std::span(node.inputs).subspan(1)));
  return outputs;
}

// A scan the other way, whose states are the gradients of the states and whose sequences are the forward values.
Variables scan_gradient(const Backward& backward) {
  const Node& node = backward.node;
  const Function& body = node.attributes.function("body");
  const ScanParts<Variable> inner(node, body.inputs());
  const ScanParts<Variable> outer(node, std::span(backward.inputs).subspan(1));
  ScanStep step{.offsets = backward.inputs[0],
                .tokens = node.attributes.dims()[0],
                .reverse = node.attributes.integer("reverse") == 0,
                .keeps_elementwise = true};

  Variables ys;
  Variables seeds;
  Variables xs;
  std::vector<size_t> positions;  // Of each of `xs` among the node's inputs.
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const Variable& y = body.outputs()[i];
    const Variable& seed = backward.seeds[i];
    const bool is_state = i < inner.states.size();
    if (!is_floating(y.dtype()) || (!is_state && !seed)) continue;
    ys.push_back(y);
    seeds.push_back(placeholder({}, y.type()));
    (is_state ? step.states : step.sequences).emplace_back(seeds.back(), seed ? seed : zeros_like(backward.outputs[i]));
    if (!is_state) continue;
    xs.push_back(inner.states[i]);
    positions.push_back(1 + inner.sequences.size() + i);
  }
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    if (!backward.needs[1 + i] || std::ranges::find(inner.states, body.inputs()[i]) != inner.states.end()) continue;
    xs.push_back(body.inputs()[i]);
    positions.push_back(1 + i);
  }

  Replacements known;
  const auto read_back = [&](const Variable& value, const Variable& stacked) {
    known.emplace_back(value, placeholder({}, value.type()));
    step.sequences.emplace_back(known.back().second, stacked);
  };
  for (size_t i = 0; i < inner.sequences.size(); ++i) read_back(inner.sequences[i], outer.sequences[i]);
  for (size_t i = inner.states.size(); i < body.outputs().size(); ++i)
    read_back(body.outputs()[i], backward.outputs[i]);
  for (size_t i = 0; i < inner.captured.size(); ++i) step.captured.emplace_back(inner.captured[i], outer.captured[i]);
  const Variables found = substitute(gradients(ys, seeds, xs), known);
  const auto first_wanted = found.begin() + std::ssize(step.states);
  step.next_states = {found.begin(), first_wanted};
  step.wanted = {first_wanted, found.end()};

  const Variables results = time_major_scan(step);
  Variables result(backward.inputs.size());
  for (size_t i = 0; i < positions.size(); ++i) result[positions[i]] = results[i];
  return result;
}

}  // namespace

const Op& op::scan = define({.name = "scan", .infer = infer_scan, .gradient = scan_gradient});

Dim scan_row_count() { return Dim::symbol(scan_rows); }

bool depends_on_rows(const Dim& dim) { return std::ranges::count(free_symbols(dim), scan_rows, &Symbol::name) != 0; }

bool has_rows(const Variable& variable) {
  return variable.rank() > 0 && variable.dim(0) == scan_row_count() &&
         std::none_of(variable.dims().begin() + 1, variable.dims().end(), depends_on_rows);
}

Variables time_major_scan(const ScanStep& step) {
  if (step.states.empty()) return on_all_tokens(step.wanted, step.sequences, step);
  const Variables states = firsts(step.states);
  const Variables hoisted = hoistable(step);
  const Variables arguments = placeholders_like(hoisted);
  Replacements cut;
  for (size_t i = 0; i < hoisted.size(); ++i) cut.emplace_back(hoisted[i], arguments[i]);

  // Every value in the loop is an output, so that a gradient finds what it needs. `prune_scans` drops the rest.
  Variables exposed = states;
  const NodeList nodes = sorted_nodes(step.next_states);
  const NodeSet recurrent = descendants(nodes, states);
  for (const auto& node : nodes) {
    if (!recurrent.contains(node.get()) || node->is(op::placeholder)) continue;
    std::ranges::copy_if(outputs_of(node), std::back_inserter(exposed), is_stackable);
  }

  const Closure closure =
      close_over(joined(arguments, states), substitute(joined(step.next_states, exposed), cut), scan_rows);
  const Variables sequences = on_all_tokens(hoisted, step.sequences, step);
  const Variables captured = substitute(closure.captured, step.captured);
  Variables results = make_node(op::scan, joined(Variables{step.offsets}, sequences, seconds(step.states), captured),
                                {{"body", closure.body},
                                 {"sequences", std::ssize(sequences)},
                                 {"states", std::ssize(states)},
                                 {"reverse", int64_t{step.reverse}},
                                 {"dims", Dims{step.tokens}}});

  Replacements stacked = step.sequences;
  for (size_t i = 0; i < hoisted.size(); ++i) stacked.emplace_back(hoisted[i], sequences[i]);
  for (size_t i = 0; i < exposed.size(); ++i) stacked.emplace_back(exposed[i], results[states.size() + i]);
  results.resize(states.size());
  return joined(results, on_all_tokens(step.wanted, stacked, step));
}

}  // namespace weft
