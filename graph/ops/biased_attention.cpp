#include "weft/graph/ops/biased_attention.h"

#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sources.h"

namespace weft {
namespace {

Types infer_biased_attention(const Node& node) {
  expect_inputs(node, 5);
  const Variable& q = node.inputs[0];
  const Variable& k = node.inputs[1];
  const Variable& v = node.inputs[2];
  for (const Variable& x : {q, k, v}) {
    expect_domain(x, Domain::floats, "each operand");
    expect_rank(x, 4, "each operand");
    if (x.dim(1).known().value_or(0) < 1 || x.dim(3).known().value_or(0) < 1) {
      fail("expected a fixed count of heads of a fixed width, but got {}", x.type());
    }
  }
  expect_type(k, {q.dtype(), {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}}, "the keys");
  expect_type(v, {q.dtype(), {q.dim(0), k.dim(1), k.dim(2), v.dim(3)}}, "the values");
  if (q.dim(1).value() % k.dim(1).value() != 0) fail("expected {} groups to divide {} heads", k.dim(1), q.dim(1));
  const auto expect_by_head = [&](const Variable& x, const Dims& rest, std::string_view role) {
    expect_rank(x, 2 + rest.size(), role);
    const auto size = [&](int64_t axis) { return is_one(x.dim(axis)) ? 1 : q.dim(axis); };
    expect_type(x, {q.dtype(), joined({size(0), size(1)}, rest)}, role);
  };
  expect_by_head(node.inputs[3], {k.dim(2)}, "the bias");
  expect_by_head(node.inputs[4], {}, "the scale");
  node.attributes.integer("is_causal");
  return result(q.dtype(), {q.dim(0), q.dim(2), q.dim(1), v.dim(3)});
}

// The bias rides on one more element of each key, which meets a 1 in each query.
Variables decompose_biased_attention(const Node& node) {
  const Dim& heads = node.inputs[0].dim(1);
  const auto by_token = [&](const Variable& x) {
    const Dims repeated = {x.dim(0), x.dim(2), x.dim(1), heads / x.dim(1), x.dim(3)};
    return reshape(broadcast(unsqueeze(move_axis(x, 1, 2), 3), repeated), {x.dim(0), x.dim(2), heads, x.dim(3)});
  };
  const auto extended = [](const Variable& x, const Variable& column) {
    return flatten(concat({x, broadcast(column, joined(dims_between(x.dims(), 0, 3), {1}))}), 2);
  };
  const Variable q = move_axis(node.inputs[0], 1, 2) * unsqueeze(unsqueeze(node.inputs[4], 1), -1);
  const Variable y =
      attention(extended(q, full({q.dtype(), {}}, 1)),
                extended(by_token(node.inputs[1]), unsqueeze(transpose(node.inputs[3]), -1)),
                flatten(by_token(node.inputs[2]), 2),
                {.heads = heads.value(), .causal = node.attributes.integer("is_causal") != 0, .scale = 1});
  return {reshape(y, node.types[0].dims)};
}

}  // namespace

const Op& op::biased_attention = define({.name = "biased_attention",
                                         .infer = infer_biased_attention,
                                         .gradient = gradient_of_decomposition,
                                         .decompose = decompose_biased_attention});

}  // namespace weft
