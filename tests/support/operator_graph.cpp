#include "weft/tests/support/operator_graph.h"

#include <algorithm>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/views.h"
#include "weft/tensor/text.h"

namespace weft::test {
namespace {

Variable add_input(reference::Feeds& feeds, const InputSpec& spec, const Tensor& data) {
  Dims dims = dims_of(data.shape());
  if (spec.lengths) dims[0] = sequence_of(data.dtype(), {}, spec.axis).dims[0];
  if (spec.is_per_sequence) dims[0] = "batch";
  const Value value = spec.lengths ? Value::from_tokens(data, *spec.lengths) : data;
  return feeds.emplace_back(input(text("x{}", feeds.size()), {data.dtype(), dims}), value).first;
}

// No input can have a size that the run decides, so symbolic sizes are cut from a vector that is just long enough.
Variable add_seed(reference::Feeds& feeds, const Variable& y) {
  const bool is_fixed = std::ranges::all_of(y.dims(), [](const Dim& dim) { return dim.known().has_value(); });
  const Shape shape = is_fixed ? Bindings().evaluate(y.dims()) : Shape{reference::evaluate({y}, feeds)[0].size()};
  const Variable seed = add_input(feeds, {}, make_input({shape, -1, 1}, y.dtype(), feeds.size()));
  return is_fixed ? seed : reshape(gather(seed, arange(element_count(y.dims()))), y.dims());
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
    const bool is_frozen = freezes && !arguments.empty() && !spec.lengths && !spec.is_per_sequence;
    arguments.push_back(is_frozen ? constant(value) : add_input(feeds, spec, value));
  }
  outputs = operator_case.build(arguments);
}

Variables OperatorGraph::differentiate(const Variables& ys) {
  const Variables xs = floats_among(inputs());
  const Variables differentiable = floats_among(ys);
  if (xs.empty() || differentiable.empty()) return {};
  Variables seeds;
  for (const Variable& y : differentiable) seeds.push_back(add_seed(feeds, y));
  return gradients(differentiable, seeds, xs);
}

Variables OperatorGraph::inputs() const {
  Variables variables;
  for (const auto& feed : feeds) variables.push_back(feed.first);
  return variables;
}

Value with_data(const Value& value, const Tensor& data) {
  return value.is_sequence() ? Value::packed(data, value.offsets()) : data;
}

}  // namespace weft::test
