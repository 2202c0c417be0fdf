#include "weft/training/runs/model_size.h"

#include "weft/graph/control_primitives.h"
#include "weft/graph/cost.h"
#include "weft/graph/passes/specialize.h"
#include "weft/tensor/error.h"

namespace weft {
namespace {

// For sequences of one token, a scan is its body on one row.
double total_flops(const Variables& outputs, const Bindings& bindings) {
  double flops = 0;
  for (const auto& node : sorted_nodes(outputs)) {
    if (node->is(op::while_loop) || node->is(op::cond)) throw Error("the data decides what runs");
    flops += node->is(op::scan) ? total_flops(node->attributes.function("body").outputs(), bindings)
                                : flops_of(*node, bindings);
  }
  return flops;
}

}  // namespace

int64_t trainable_count(const Function& model) {
  Dim count = 0;
  for (const Variable& parameter : model.trainable_parameters()) count = count + element_count(parameter.dims());
  return count.value();
}

std::optional<double> smallest_run_flops(const Function& model) {
  Bindings bindings;
  bindings.set(std::string(batch_symbol), 1);
  bindings.set(std::string(scan_rows), 1);
  for (const Variable& input : model.inputs()) {
    for (const Dim& dim : input.dims()) {
      if (const auto symbol = as_symbol(dim)) bindings.set(symbol->name, 1);
    }
  }
  const Graph graph = specialize({.inputs = model.inputs(), .outputs = model.outputs()}, Mode::evaluation);
  try {
    return total_flops(graph.outputs, bindings);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace weft
