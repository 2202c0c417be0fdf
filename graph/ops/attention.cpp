#include "weft/graph/ops/attention.h"

#include <cmath>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/control_primitives.h"
#include "weft/graph/gradients.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

Types attention_types(const Node& node) {
  const Variable& q = node.inputs[0];
  const Variable& k = node.inputs[1];
  const Variable& v = node.inputs[2];
  expect_domain(q, Domain::floats, "the queries");
  expect_rank(q, 3, "the queries");
  expect_rank(k, 3, "the keys");
  expect_rank(v, 3, "the values");
  expect_type(k, {q.dtype(), {k.dim(0), q.dim(1), q.dim(2)}}, "the keys");
  expect_type(v, {q.dtype(), {k.dim(0), q.dim(1), v.dim(2)}}, "the values");
  paired_batch(node.inputs[3], node.inputs[4]);
  const double scale = node.attributes.real("scale");
  if (!std::isfinite(scale)) fail("expected a finite scale, but got {}", scale);
  node.attributes.integer("causal");
  return {{q.dtype(), {q.dim(0), q.dim(1), v.dim(2)}}, {arithmetic_type(q.dtype()), {q.dim(0), q.dim(1)}}};
}

Types infer_attention(const Node& node) {
  expect_inputs(node, 5);
  return attention_types(node);
}

Types infer_attention_gradient(const Node& node) {
  expect_inputs(node, 8);
  const Types forward = attention_types(node);
  expect_type(node.inputs[5], forward[0], "y");
  expect_type(node.inputs[6], forward[1], "the log-sum-exp");
  expect_type(node.inputs[7], forward[0], "dy");
  return {node.inputs[0].type(), node.inputs[1].type(), node.inputs[2].type()};
}

Variables first_derivatives(const Backward& backward) {
  if (!backward.seed()) return Variables(backward.inputs.size());
  Variables inputs = backward.inputs;
  inputs.insert(inputs.end(), {backward.outputs[0], backward.outputs[1], backward.seed()});
  Variables results = make_node(op::attention_gradient, inputs, backward.node.attributes);
  results.resize(backward.inputs.size());
  return results;
}

// bool [m, n]: whether each query of the batch sees each key of the batch.
Variable visibility(const Node& node) {
  const Variable& query_offsets = node.inputs[3];
  const Variable& key_offsets = node.inputs[4];
  const Variable query = unsqueeze(arange(node.inputs[0].dim(0)), 1);
  const Variable key = arange(node.inputs[1].dim(0));
  const Variable next_sequence = sum(cast(query >= query_offsets, i64), {1}, true);
  Variable end = gather(key_offsets, next_sequence);
  if (node.attributes.integer("causal") != 0) end = end - (gather(query_offsets, next_sequence) - 1 - query);
  return logical_and(key >= gather(key_offsets, next_sequence - 1), key < end);
}

// Attention from ordinary operators, in memory quadratic in the batch's token count.
Variable masked_attention(const Node& node, const Variable& q, const Variable& k, const Variable& v) {
  const auto by_head = [](const Variable& x) { return move_axis(widen(x), 1, 0); };
  const Variable sees = visibility(node);
  const Variable sees_none = equal(sum(cast(sees, i64), {1}, true), 0);
  const Variable scores = matmul(by_head(q), transpose(by_head(k))) * node.attributes.real("scale");
  const Variable weights = where(sees, softmax(where(logical_or(sees, sees_none), scores, -HUGE_VAL)), 0);
  return cast(move_axis(matmul(weights, by_head(v)), 0, 1), q.dtype());
}

// y and the log-sum-exp get nothing: they are made again from q, k and v, whose gradients so include theirs.
Variables second_derivatives(const Backward& backward) {
  // Stand-ins keep inputs apart that are equal, or that depend on each other.
  Variables xs;
  for (const size_t input : {0, 1, 2, 7}) xs.push_back(apply(op::identity, {backward.inputs[input]}));
  const Variables first =
      gradients({masked_attention(backward.node, xs[0], xs[1], xs[2])}, {xs[3]}, {xs[0], xs[1], xs[2]});
  Variables ys;
  Variables seeds;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!backward.seeds[i]) continue;
    ys.push_back(first[i]);
    seeds.push_back(backward.seeds[i]);
  }
  const Variables second = gradients(ys, seeds, xs);
  return {second[0], second[1], second[2], {}, {}, {}, {}, second[3]};
}

Dims leading_dims(const Variable& x) { return dims_between(x.dims(), 0, x.rank() - 1); }

Variable sequence_offsets(const Variable& x, std::string_view role) {
  const Variable offsets = find_offsets(x);
  if (x.rank() != (offsets ? 2 : 3)) {
    reject("expected {} to be packed [tokens, width] or plain [batch, time, width], but got {}", role, x.type());
  }
  return offsets ? offsets : arange(x.dim(0) + 1) * size_value(x.dim(1));
}

// [tokens, heads, width / heads].
Variable split_heads(const Variable& x, int64_t heads, std::string_view role) {
  const std::optional<int64_t> width = x.dim(-1).known();
  if (heads < 1 || !width || *width % heads != 0) {
    reject("expected {} to have a fixed width that {} heads divide, but got {}", role, heads, x.type());
  }
  return reshape(x, {element_count(leading_dims(x)), heads, *width / heads});
}

}  // namespace

const Op& op::attention = define({.name = "attention", .infer = infer_attention, .gradient = first_derivatives});
const Op& op::attention_gradient =
    define({.name = "attention_gradient", .infer = infer_attention_gradient, .gradient = second_derivatives});

Dim paired_batch(const Variable& offsets, const Variable& other_offsets) {
  for (const Variable& x : {offsets, other_offsets}) {
    expect_dtype(x, i64, "the offsets");
    expect_rank(x, 1, "the offsets");
  }
  const Dim batch = offsets.dim(0) - 1;
  if (is_negative(batch)) fail("expected at least one offset, but got none");
  if (!unify(offsets.dim(0), other_offsets.dim(0))) {
    fail("expected as many sequences on both sides, but got {} and {}", batch, other_offsets.dim(0) - 1);
  }
  return batch;
}

Variable attention(const Operand& queries, const Variable& keys, const Variable& values,
                   const AttentionOptions& options) {
  const CallSite site("attention", queries);
  const Variable query_offsets = sequence_offsets(queries, "the queries");
  const Variable key_offsets = sequence_offsets(keys, "the keys");
  checking([&] {
    expect_type(keys, {queries.dtype(), joined(leading_dims(keys), {queries.dim(-1)})}, "the keys");
    expect_rank(values, keys.rank(), "the values");
    expect_type(values, {queries.dtype(), joined(leading_dims(keys), {values.dim(-1)})}, "the values");
  });
  const Variable q = split_heads(queries, options.heads, "the queries");
  const Variable k = split_heads(keys, options.heads, "the keys");
  const Variable v = split_heads(values, options.heads, "the values");
  const double scale = options.scale.value_or(1 / std::sqrt(std::max(1.0, static_cast<double>(q.dim(2).value()))));
  const Variable y = apply(op::attention, {q, k, v, query_offsets, key_offsets},
                           {{"scale", scale}, {"causal", int64_t{options.causal}}});
  return reshape(y, joined(leading_dims(queries), {values.dim(-1)}));
}

}  // namespace weft
