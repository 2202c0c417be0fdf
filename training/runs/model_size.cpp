#include "weft/training/runs/model_size.h"

#include "weft/graph/cost.h"
#include "weft/graph/passes/specialize.h"
#include "weft/tensor/error.h"

namespace weft {

int64_t trainable_count(const Function& model) {
  Dim count = 0;
  for (const Variable& parameter : model.trainable_parameters()) count = count + element_count(parameter.dims());
  return count.value();
}

std::optional<double> smallest_run_flops(const Function& model) {
  Bindings bindings;
  for (const Variable& input : model.inputs()) {
    for (const Dim& dim : input.dims()) {
      if (const auto symbol = as_symbol(dim)) bindings.set(symbol->name, 1);
    }
  }
  const Graph graph = specialize({.inputs = model.inputs(), .outputs = model.outputs()}, Mode::evaluation);
  try {
    double flops = 0;
    for (const auto& node : sorted_nodes(graph.outputs)) flops += flops_of(*node, bindings);
    return flops;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace weft
