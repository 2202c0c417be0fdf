#include "weft/graph/custom_operator.h"

#include <memory>
#include <tuple>
#include <utility>
#include <variant>

#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sources.h"

namespace weft {
namespace {

Types infer_custom(const Node& node) {
  // Passes take a node with a graph among its attributes for a loop or a fused region.
  for (const auto& [name, value] : node.attributes.entries()) {
    if (std::holds_alternative<std::shared_ptr<const Function>>(value) ||
        std::holds_alternative<std::shared_ptr<const Region>>(value)) {
      fail("expected plain attributes, but \"{}\" is a graph", name);
    }
  }
  Types outputs = node.op->custom->types(types_of(node.inputs), node.attributes);
  if (outputs.empty()) fail("expected its type rule to give at least one type, but got none");
  return outputs;
}

Variables custom_operator_gradient(const Backward& backward) {
  const Op& op = *backward.node.op;
  if (!op.custom->gradient) reject("{} has no gradient; define one, or use `stop_gradient`", op.name);
  OperatorGradient call = {backward.inputs, backward.outputs, backward.seeds, backward.node.attributes};
  for (size_t i = 0; i < call.seeds.size(); ++i) {
    if (!call.seeds[i]) call.seeds[i] = zeros_like(call.outputs[i]);
  }
  Variables gradients = op.custom->gradient(call);
  if (gradients.size() != call.inputs.size()) {
    reject("expected a gradient for each of {} inputs, but got {}", call.inputs.size(), gradients.size());
  }
  return gradients;
}

}  // namespace

Variables Operator::operator()(Variables inputs, Attributes attributes, Location location) const {
  const CallSite site(op_->name, location);
  return make_node(*op_, std::move(inputs), std::move(attributes));
}

Operator register_operator(OperatorDefinition definition) {
  if (definition.name.empty() || !definition.types || !definition.kernel) {
    fail("the operator \"{}\" needs a name, a type rule and a kernel", definition.name);
  }
  definition.name.insert(0, "custom.");
  auto kept = std::make_unique<const OperatorDefinition>(std::move(definition));
  const Op& op =
      define({.name = kept->name, .infer = infer_custom, .gradient = custom_operator_gradient, .custom = kept.get()});
  std::ignore = kept.release();  // The registry points to it until the process ends.
  return Operator(op);
}

}  // namespace weft
