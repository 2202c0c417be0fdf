#include "weft/graph/passes/insert_copies.h"

#include <unordered_map>
#include <unordered_set>

#include "weft/graph/passes/views.h"
#include "weft/graph/primitives.h"

namespace weft {
namespace {

// A leaf's memory is not the plan's to write.
bool is_computed(const Variable& variable) {
  const Node& node = variable.node();
  return !node.inputs.empty() || node.is(op::size) || node.is(op::iota);
}

class CopyInserter {
 public:
  explicit CopyInserter(const std::function<bool(const Node&, size_t)>& reads_strided)
      : reads_strided_(reads_strided) {}

  Variables operator()(const std::shared_ptr<const Node>& node, Variables inputs) {
    if (is_view(*node)) {
      if (!view_of(inputs[0]).through(*node)) inputs[0] = dense(inputs[0]);
      const Variables outputs = rebuild(node, inputs);
      views_.emplace(outputs[0], view_of(inputs[0]).through(*node).value());
      return outputs;
    }
    for (size_t i = 0; i < inputs.size() && !node->op->scalar && !node->is(op::reduce); ++i) {
      if (node->is(op::concat)) {
        inputs[i] = apply(ScalarOp::copy, {inputs[i]});
      } else if (!view_of(inputs[i]).is_dense() && !reads_strided_(*node, i)) {
        inputs[i] = dense(inputs[i]);
      }
    }
    return rebuild(node, inputs);
  }

  Variable claim(const Variable& root) {
    const View view = view_of(root);
    if (view.is_whole() && is_computed(view.base) && claimed_.insert(view.base).second) return root;
    const CallSite site(root.node().origin);
    return apply(ScalarOp::copy, {root});
  }

 private:
  View view_of(const Variable& variable) const {
    const auto found = views_.find(variable);
    return found == views_.end() ? View::whole(variable) : found->second;
  }

  Variable dense(const Variable& view) {
    Variable& copy = copies_[view];
    if (!copy) copy = apply(ScalarOp::copy, {view});
    return copy;
  }

  const std::function<bool(const Node&, size_t)>& reads_strided_;
  std::unordered_map<Variable, View> views_;
  std::unordered_map<Variable, Variable> copies_;
  std::unordered_set<Variable> claimed_;
};

}  // namespace

Graph insert_copies(const Graph& graph, const std::function<bool(const Node&, size_t input)>& reads_strided) {
  CopyInserter inserter(reads_strided);
  Variables roots = rewrite(graph.roots(), std::ref(inserter));
  for (Variable& root : roots) root = inserter.claim(root);
  return graph.with_roots(roots);
}

}  // namespace weft
