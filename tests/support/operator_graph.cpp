#include "weft/tests/support/operator_graph.h"

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/tensor/text.h"

namespace weft::test {
namespace {

Variable add_input(reference::Feeds& feeds, const Tensor& value) {
  return feeds.emplace_back(input(text("x{}", feeds.size()), {value.dtype(), dims_of(value.shape())}), value).first;
}

Variables floats_among(Variables variables) {
  std::erase_if(variables, [](const Variable& variable) { return !is_floating(variable.dtype()); });
  return variables;
}

}  // namespace

OperatorGraph::OperatorGraph(const OperatorCase& operator_case, DType dtype, bool freezes) {
  // Random operators then draw the same numbers whichever tests ran before.
  set_seed(0);
  Variables arguments;
  for (const InputSpec& spec : operator_case.inputs) {
    const Tensor value = make_input(spec, dtype, arguments.size());
    arguments.push_back(freezes && !arguments.empty() ? constant(value) : add_input(feeds, value));
  }
  outputs = operator_case.build(arguments);
}

Variables OperatorGraph::differentiate(const Variables& ys) {
  const Variables xs = floats_among(inputs());
  const Variables differentiable = floats_among(ys);
  if (xs.empty() || differentiable.empty()) return {};
  Variables seeds;
  for (const Variable& y : differentiable) {
    seeds.push_back(add_input(feeds, make_input({Bindings().evaluate(y.dims()), -1, 1}, y.dtype(), feeds.size())));
  }
  return gradients(differentiable, seeds, xs);
}

Variables OperatorGraph::inputs() const {
  Variables variables;
  for (const auto& feed : feeds) variables.push_back(feed.first);
  return variables;
}

}  // namespace weft::test
