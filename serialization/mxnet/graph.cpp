// Lowers the nodes of a checkpoint, one after another.

#include <algorithm>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/node.h"
#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/views.h"
#include "weft/serialization/mxnet/checkpoint.h"
#include "weft/tensor/text.h"

namespace weft::mxnet {
namespace {

std::string place_of(const NodeDef& node) { return text("the {} node \"{}\"", node.op, node.name); }

bool has_open_size(const Type& type) { return std::ranges::any_of(type.dims, &Dim::is_open); }

class GraphBuilder {
 public:
  GraphBuilder(const Checkpoint& checkpoint, const Dialect& dialect)
      : checkpoint_(checkpoint), nodes_(checkpoint.symbols.nodes), dialect_(dialect), values_(nodes_.size()) {}

  Function build(const std::vector<Type>& types) {
    is_trial_ = std::ranges::any_of(types, has_open_size);
    Variables inputs;
    for (size_t i = 0; i < types.size(); ++i) {
      inputs.push_back(input(checkpoint_.name_of(checkpoint_.inputs[i]), types[i]));
      inputs_.emplace(inputs[i].name(), inputs[i]);
    }
    for (const NodeDef& node : nodes_) {
      if (node.is_variable()) name_counts_[node.name] = 1;
    }
    if (checkpoint_.with_loss) name_counts_["loss"] = 1;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (checkpoint_.is_needed[i]) add_node(i);
    }
    if (!is_trial_) expect_settled();
    Variables outputs;
    for (const Entry& head : checkpoint_.symbols.heads) {
      outputs.push_back(named(value_of(head), unique(output_name(head))));
    }
    if (loss_) outputs.push_back(named(loss_, "loss"));
    return {inputs, outputs};
  }

 private:
  const Variable& value_of(const Entry& entry) const {
    const Variables& outputs = values_[entry.node];
    if (entry.output >= outputs.size()) {
      fail("output {} of {} is used, but it has only {}", entry.output, place_of(nodes_[entry.node]), outputs.size());
    }
    return outputs[entry.output];
  }

  // MXNet lets nodes share a name.
  std::string unique(const std::string& name) {
    const size_t count = ++name_counts_[name];
    return count == 1 ? name : text("{}#{}", name, count);
  }

  // As MXNet's list_outputs has it.
  std::string output_name(const Entry& head) const {
    const std::string name = nodes_[head.node].name + "_output";
    return values_[head.node].size() > 1 ? text("{}{}", name, head.output) : name;
  }

  void add_node(size_t index) {
    const NodeDef& node = nodes_[index];
    if (node.is_variable()) {
      const auto weight = checkpoint_.weights.find(node.name);
      values_[index] = {weight != checkpoint_.weights.end() ? weight->second : inputs_.at(node.name)};
      return;
    }
    try {
      values_[index] = lowered(node, *Table::complete().find(node.op));
    } catch (const Error& error) {
      throw NodeError(index, text("{}: {}", place_of(node), error.what()));
    }
  }

  Variables lowered(const NodeDef& node, const Operator& op) {
    Variables inputs;
    for (const Entry& entry : node.inputs) {
      if (op.role_of(inputs.size()) == 'l' && !checkpoint_.with_loss) break;
      inputs.push_back(value_of(entry));
    }
    const CallSite site(op.name, Location());
    const AgreementSite agreement(place_of(node));
    const Call call(node, std::move(inputs), dialect_);
    Variables outputs = op.lower(call).outputs;
    if (op.loss != nullptr && checkpoint_.with_loss) {
      const Variable loss = op.loss(call);
      loss_ = loss_ ? loss_ + cast(loss, loss_.dtype()) : loss;
      outputs[0] = stop_gradient(outputs[0]);
    }
    const bool has_scalars = dialect_.has_numpy_shapes || node.op.starts_with("_np");
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_trial_ && element_count(outputs[i].dims()) == 0) fail("its result {} is empty", outputs[i].type());
      if (outputs[i].rank() == 0 && !has_scalars) outputs[i] = reshape(outputs[i], {1});
      outputs[i] = named(outputs[i], unique(i == 0 ? node.name : text("{}:{}", node.name, i)));
    }
    return outputs;
  }

  void expect_settled() const {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (values_[i].empty() || !has_open_size(values_[i][0].type())) continue;
      throw NodeError(i, text("{} has an unknown size that none of its readers settles", place_of(nodes_[i])));
    }
  }

  const Checkpoint& checkpoint_;
  const std::vector<NodeDef>& nodes_;
  Dialect dialect_;
  std::map<std::string, Variable, std::less<>> inputs_;
  std::vector<Variables> values_;
  std::map<std::string, size_t> name_counts_;
  bool is_trial_ = false;  // Of shapes that are being inferred.
  Variable loss_;
};

}  // namespace

std::vector<bool> needed_by(const SymbolFile& symbols, const std::vector<Entry>& roots, bool with_labels) {
  std::vector<bool> is_needed(symbols.nodes.size());
  for (const Entry& root : roots) is_needed[root.node] = true;
  for (size_t index = is_needed.size(); index-- > 0;) {
    const NodeDef& node = symbols.nodes[index];
    for (size_t i = 0; is_needed[index] && i < node.inputs.size(); ++i) {
      if (with_labels || role_of(node, i) != 'l') is_needed[node.inputs[i].node] = true;
    }
  }
  return is_needed;
}

Function lower_graph(const Checkpoint& checkpoint, const std::vector<Type>& inputs, const Dialect& dialect) {
  return GraphBuilder(checkpoint, dialect).build(inputs);
}

}  // namespace weft::mxnet
