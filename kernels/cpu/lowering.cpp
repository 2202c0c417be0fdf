#include "weft/kernels/cpu/lowering.h"

#include <algorithm>
#include <unordered_set>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/operators.h"

namespace weft::cpu {
namespace {

bool is_half(DType dtype) { return arithmetic_type(dtype) != dtype; }

Variable converted(const Variable& x, DType dtype) { return apply(op_of(ScalarOp::cast), {x}, {{"dtype", dtype}}); }

std::optional<Variables> widen(const std::shared_ptr<const Node>& node, Variables inputs) {
  const auto sums = {
      &op::matmul,        &op::conv,        &op::conv_data_gradient, &op::conv_weight_gradient, &op::pool,
      &op::pool_gradient, &op::scatter_add, &op::attention,          &op::attention_gradient};
  if (!is_half(node->types[0].dtype) || std::ranges::count(sums, node->op) == 0) return std::nullopt;
  for (Variable& input : inputs) {
    if (is_half(input.dtype())) input = converted(input, f32);
  }
  Variables outputs = rebuild(node, inputs);
  for (Variable& output : outputs) {
    if (const DType dtype = node->types[output.index()].dtype; dtype != f32) output = converted(output, dtype);
  }
  return outputs;
}

bool has_epilogue(const Node& node) {
  return node.is(product) || node.is(direct_conv) || node.is(winograd_conv) || node.is(onednn_conv);
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph) : uses_(count_uses(graph)) {
    for (const Update& update : graph.updates) updated_.insert(update.state);
  }

  std::optional<Variables> operator()(const std::shared_ptr<const Node>& node, const Variables& inputs) const {
    if (node->types[0].dtype != f32 && node->types[0].dtype != f64) return std::nullopt;
    Variable result;
    if (node->is(op::matmul)) result = lower_matmul(*node, inputs, is_reused(node->inputs[1]));
    if (node->is(op::conv) || node->is(op::conv_data_gradient)) result = lower_conv(*node, inputs);
    if (node->is(op::concat)) result = join_attention_gradients(*node, inputs, uses_);
    if (node->op->scalar == ScalarOp::relu && takes_more(*node, inputs, 0) && !inputs[0].node().is(onednn_conv)) {
      result = extended(inputs[0], "relu");
    }
    for (size_t side = 0; side < 2 && !result && node->op->scalar == ScalarOp::add; ++side) {
      if (takes_more(*node, inputs, side)) result = with_term(inputs[side], inputs[1 - side], node->inputs[1 - side]);
    }
    return result ? std::optional(Variables{result}) : std::nullopt;
  }

 private:
  // Whether one packing serves many products: those of later runs, or of a loop's later steps. Otherwise a product
  // packs its own blocks as it goes, which keeps them in the cache.
  bool is_reused(Variable weight) const {
    if (weight.rank() != 2 || !element_count(weight.dims()).known()) return false;
    while (is_view(weight.node())) weight = Variable(weight.node().inputs[0]);
    return weight.kind() == Variable::Kind::placeholder || (weight.node().slot && !updated_.contains(weight));
  }

  bool takes_more(const Node& reader, const Variables& inputs, size_t side) const {
    const Node& source = inputs[side].node();
    return has_epilogue(source) && !source.attributes.has("relu") && uses_.at(reader.inputs[side]) == 1 &&
           inputs[side].dims() == reader.types[0].dims;
  }

  static Variable extended(const Variable& result, std::string_view part, const Variables& operands = {}) {
    const Node& node = result.node();
    Variables inputs = node.inputs;
    inputs.insert(inputs.end(), operands.begin(), operands.end());
    Attributes attributes = node.attributes;
    return apply(*node.op, inputs, attributes.set(part, std::ssize(node.inputs)));
  }

  Variable with_term(const Variable& result, const Variable& term, const Variable& original_term) const {
    const Node& node = result.node();
    if (node.attributes.has("addend")) return {};
    if (node.is(onednn_conv) && node.attributes.integer("transposed") != 0) return {};
    if (term.dims() == Dims{result.dim(-1)} && !node.attributes.has("bias")) return extended(result, "bias", {term});
    // A term that would otherwise never be stored is better added where it is made.
    const bool is_stored = !term.node().op->scalar || uses_.at(original_term) > 1;
    return term.dims() == result.dims() && is_stored ? extended(result, "addend", {term}) : Variable();
  }

  std::unordered_map<Variable, size_t> uses_;
  std::unordered_set<Variable> updated_;
};

}  // namespace

Graph lower(const Graph& graph) {
  const Graph widened = rewrite(graph, widen);
  return rewrite(widened, Lowering(widened));
}

}  // namespace weft::cpu
