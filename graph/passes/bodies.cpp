#include "weft/graph/passes/bodies.h"

#include "weft/graph/control_primitives.h"

namespace weft {
namespace {

Variables outputs_after(const Function& body, const std::function<Graph(const Graph&)>& pass) {
  return pass({body.inputs(), body.outputs(), {}}).outputs;
}

size_t loop_variable_count(const Node& loop) {
  if (loop.is(op::while_loop)) return loop.types.size() - 1;
  return static_cast<size_t>(loop.attributes.integer("sequences") + loop.attributes.integer("states"));
}

// The node's first input, its offsets or its condition, is not one of the body's.
Variables rewrite_loop(const Node& loop, Variables inputs, const std::function<Graph(const Graph&)>& pass) {
  const Function& body = loop.attributes.function("body");
  const size_t count = loop_variable_count(loop);
  Variables arguments = body.inputs();
  Replacements outside;
  for (size_t i = count; i < arguments.size(); ++i) outside.emplace_back(arguments[i], inputs[1 + i]);
  arguments.resize(count);
  inputs.resize(1 + count);

  const Closure closure = close_over(arguments, outputs_after(body, pass), scan_rows);
  for (const Variable& captured : substitute(closure.captured, outside)) inputs.push_back(captured);
  return make_node(*loop.op, inputs, Attributes(loop.attributes).set("body", closure.body), loop.name);
}

}  // namespace

Graph rewrite_bodies(const Graph& graph, const std::function<Graph(const Graph&)>& pass) {
  return rewrite(graph, [&](const auto& node, const Variables& inputs) -> std::optional<Variables> {
    if (node->is(op::scan) || node->is(op::while_loop)) return rewrite_loop(*node, inputs, pass);
    if (!node->is(op::cond)) return std::nullopt;
    Attributes attributes = node->attributes;
    for (const char* name : {"then", "otherwise"}) {
      const Function& branch = node->attributes.function(name);
      attributes.set(name, std::make_shared<const Function>(branch.inputs(), outputs_after(branch, pass)));
    }
    return make_node(op::cond, inputs, attributes, node->name);
  });
}

}  // namespace weft
