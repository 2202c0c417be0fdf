#include "weft/kernels/cpu/lowering.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/passes/mix_precision.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/graph/rms_primitives.h"
#include "weft/kernels/cpu/bfloat16_products.h"
#include "weft/kernels/cpu/byte_product.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/quantized_products.h"
#include "weft/kernels/cpu/stream_weights.h"

namespace weft::cpu {
namespace {

bool is_half(DType dtype) { return arithmetic_type(dtype) != dtype; }

Variable converted(const Variable& x, DType dtype) { return apply(op_of(ScalarOp::cast), {x}, {{"dtype", dtype}}); }

std::optional<Variables> widen(const std::shared_ptr<const Node>& node, Variables inputs) {
  // A result that is wanted in float32 is not rounded on the way.
  if (node->op->scalar == ScalarOp::cast && node->types[0].dtype == f32 && is_half(inputs[0].dtype()) &&
      is_product(node->inputs[0].node())) {
    return inputs[0].node().inputs;
  }
  const auto sums = {
      &op::matmul,        &op::conv,        &op::conv_data_gradient, &op::conv_weight_gradient, &op::pool,
      &op::pool_gradient, &op::scatter_add, &op::attention,          &op::attention_gradient};
  if (!is_half(node->types[0].dtype) || std::ranges::count(sums, node->op) == 0) return std::nullopt;
  for (Variable& input : inputs) {
    if (is_half(input.dtype())) input = converted(input, f32);
  }
  Attributes attributes = node->attributes;
  if (node->types[0].dtype == bf16 && is_product(*node)) attributes.set(widened_key, int64_t{1});
  Variables outputs = make_node(*node->op, inputs, attributes, node->name);
  for (Variable& output : outputs) {
    if (const DType dtype = node->types[output.index()].dtype; dtype != f32) output = converted(output, dtype);
  }
  return outputs;
}

bool has_epilogue(const Node& node) {
  return node.is(product) || node.is(direct_conv) || node.is(winograd_conv) || node.is(depthwise_conv) ||
         node.is(expanding_conv) || node.is(onednn_conv);
}

// Those that only weights decide, which the plan computes once.
std::unordered_set<const Node*> unchanging_nodes(const Graph& graph) {
  std::unordered_set<const Node*> updated;
  for (const Update& update : graph.updates) updated.insert(&update.state.node());
  std::unordered_set<const Node*> unchanging;
  const auto is_unchanging = [&](const Variable& input) { return unchanging.contains(&input.node()); };
  for (const auto& node : sorted_nodes(graph.roots())) {
    const bool is_stored = node->slot && !updated.contains(node.get());
    if (node->inputs.empty() ? is_stored : std::ranges::all_of(node->inputs, is_unchanging))
      unchanging.insert(node.get());
  }
  return unchanging;
}

bool comes_into_body(Variable weight) {
  while (is_view(weight.node()) || weight.node().op->scalar == ScalarOp::cast)
    weight = Variable(weight.node().inputs[0]);
  return weight.kind() == Variable::Kind::placeholder;
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph) : uses_(count_uses(graph)), unchanging_(unchanging_nodes(graph)) {}

  std::optional<Variables> operator()(const std::shared_ptr<const Node>& node, const Variables& inputs) const {
    if (node->is(op::byte_matmul)) return Variables{lower_byte_matmul(*node, inputs)};
    if (node->types[0].dtype != f32 && node->types[0].dtype != f64) return std::nullopt;
    if (has_bfloat16_kernel(*node)) return Variables{lower_bfloat16_product(*node, inputs, is_reused(node->inputs[1]))};
    if (node->is(op::layer_norm_gradient) || node->is(op::rms_norm_gradient)) return without_unread(node, inputs);
    if ((node->is(op::matmul) || node->is(op::conv)) && is_reused(node->inputs[1])) {
      if (const Variable scaled_sums = lower_quantized_product(*node, inputs)) return Variables{scaled_sums};
    }
    Variable result;
    if (node->is(op::matmul)) result = lower_product(*node, inputs);
    if (node->is(op::conv) || node->is(op::conv_data_gradient))
      result = lower_conv(*node, inputs, is_reused(node->inputs[1]));
    if (result && result.node().is(depthwise_conv) && uses_.at(node->inputs[0]) == 1) result = with_expansion(result);
    if (node->is(op::conv_weight_gradient)) result = lower_weight_gradient(*node, inputs);
    if (node->is(op::concat)) result = join_attention_gradients(*node, inputs, uses_);
    if (node->op->scalar) result = with_limit(*node, inputs);
    for (size_t side = 0; side < 2 && !result && node->op->scalar == ScalarOp::add; ++side) {
      if (takes_more(*node, inputs, side)) result = with_term(inputs[side], inputs[1 - side], node->inputs[1 - side]);
    }
    return result ? std::optional(Variables{result}) : std::nullopt;
  }

 private:
  // Whether one packing serves many products: those of later runs, or of a loop's later steps. Otherwise a product
  // packs its own blocks as it goes, which keeps them in the cache.
  bool is_reused(const Variable& weight) const {
    return element_count(weight.dims()).known() && (unchanging_.contains(&weight.node()) || comes_into_body(weight));
  }

  Variable lower_product(const Node& node, const Variables& inputs) const {
    const bool prepacks = inputs[1].rank() == 2 && is_reused(node.inputs[1]);
    Variable result = lower_matmul(node, inputs, prepacks);
    if (!prepacks || !comes_into_body(node.inputs[1])) return result;
    return apply(product, result.node().inputs, Attributes(result.node().attributes).set(in_loop_key, int64_t{1}));
  }

  Variables without_unread(const std::shared_ptr<const Node>& gradient, const Variables& inputs) const {
    const Variables outputs = outputs_of(gradient);
    const auto is_read = [&](const Variable& output) { return uses_.contains(output); };
    Attributes attributes = gradient->attributes;
    if (!is_read(outputs[0])) attributes.set(skips_dx_key, int64_t{1});
    if (std::none_of(outputs.begin() + 1, outputs.end(), is_read)) attributes.set(skips_sums_key, int64_t{1});
    return make_node(*gradient->op, inputs, attributes, gradient->name);
  }

  // Takes in relu, as such or as the two halves of a clip from zero.
  Variable with_limit(const Node& reader, const Variables& inputs) const {
    const Node& node = inputs[0].node();
    if (!has_epilogue(node) || node.is(onednn_conv) || !is_only_reader(reader, inputs, 0)) return {};
    const double limit = inputs.size() == 2 ? literal_of(inputs[1]).value_or(-1) : -1;
    const ScalarOp kind = *reader.op->scalar;
    double ceiling =
        node.attributes.has("relu") ? node.attributes.real("relu") : std::numeric_limits<double>::infinity();
    if (kind == ScalarOp::minimum && node.attributes.has("relu") && limit > 0) {
      ceiling = std::min(ceiling, limit);
    } else if (kind != ScalarOp::relu && (kind != ScalarOp::maximum || limit != 0)) {
      return {};
    }
    return apply(*node.op, node.inputs, Attributes(node.attributes).set("relu", ceiling));
  }

  bool is_only_reader(const Node& reader, const Variables& inputs, size_t side) const {
    return uses_.at(reader.inputs[side]) == 1 && inputs[side].dims() == reader.types[0].dims;
  }

  bool takes_more(const Node& reader, const Variables& inputs, size_t side) const {
    const Node& source = inputs[side].node();
    return has_epilogue(source) && !source.attributes.has("relu") && is_only_reader(reader, inputs, side);
  }

  static Variable extended(const Variable& result, std::string_view part, const Variable& operand) {
    const Node& node = result.node();
    Variables inputs = node.inputs;
    inputs.push_back(operand);
    Attributes attributes = node.attributes;
    return apply(*node.op, inputs, attributes.set(part, std::ssize(node.inputs)));
  }

  Variable with_term(const Variable& result, const Variable& term, const Variable& original_term) const {
    const Node& node = result.node();
    if (node.attributes.has("addend")) return {};
    if (node.is(onednn_conv) && node.attributes.integer("transposed") != 0) return {};
    if (term.dims() == Dims{result.dim(-1)} && !node.attributes.has("bias")) return extended(result, "bias", term);
    // A term that would otherwise never be stored is better added where it is made.
    const bool is_stored = !term.node().op->scalar || uses_.at(original_term) > 1;
    return term.dims() == result.dims() && is_stored ? extended(result, "addend", term) : Variable();
  }

  std::unordered_map<Variable, size_t> uses_;
  std::unordered_set<const Node*> unchanging_;
};

}  // namespace

Graph lower(const Graph& graph) {
  const Graph widened = rewrite(graph, widen);
  const Graph lowered = rewrite(widened, Lowering(widened));
  return stream_weights(lowered, unchanging_nodes(lowered));
}

}  // namespace weft::cpu
