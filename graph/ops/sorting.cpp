#include "weft/graph/ops/sorting.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/sequence_primitives.h"

namespace weft {
namespace {

Types infer_cumsum(const Node& node) {
  expect_inputs(node, 1);
  expect_rank(node.inputs[0], 3, "x");
  expect_domain(node.inputs[0], Domain::numbers);
  return {node.inputs[0].type()};
}

Variables cumsum_gradient(const Backward& backward) { return {flip(apply(op::cumsum, {flip(backward.seed(), 1)}), 1)}; }

Types infer_argsort(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  expect_rank(x, 2, "x");
  node.attributes.integer("descending");
  const Dims& count = node.attributes.dims();
  if (count.size() != 1 || is_negative(count[0]) || is_negative(x.dim(1) - count[0])) {
    fail("expected a count of 0 to {}, but got {}", x.dim(1), count);
  }
  return result(i64, {x.dim(0), count[0]});
}

Variable first_in_order(const Variable& x, const Dim& count, int64_t axis, Order order) {
  const Variable rows = move_axis(x, axis, -1);
  const Dims leading = dims_between(rows.dims(), 0, rows.rank() - 1);
  const Variable positions = apply(op::argsort, {reshape(rows, {element_count(leading), rows.dim(-1)})},
                                   {{"descending", int64_t{order == Order::descending}}, {"dims", Dims{count}}});
  return move_axis(reshape(positions, joined(leading, {count})), -1, axis);
}

}  // namespace

const Op& op::cumsum = define({.name = "cumsum", .infer = infer_cumsum, .gradient = cumsum_gradient});
const Op& op::argsort = define({.name = "argsort", .infer = infer_argsort});

Variable cumsum(const Operand& x, int64_t axis) {
  const CallSite site("cumsum", x);
  const size_t position = normalize_axis(axis, x.rank());
  const Dims merged = {element_count(dims_between(x.dims(), 0, position)), x.dim(axis),
                       element_count(dims_between(x.dims(), position + 1, x.rank()))};
  return cast(reshape(apply(op::cumsum, {reshape(widen(x), merged)}), x.dims()), x.dtype());
}

Variable argsort(const Operand& x, int64_t axis, Order order) {
  const CallSite site("argsort", x);
  return first_in_order(x, x.dims()[normalize_axis(axis, x.rank())], axis, order);
}

Variable sort(const Operand& x, int64_t axis, Order order) {
  const CallSite site("sort", x);
  return take_along_axis(x, argsort(x, axis, order), axis);
}

TopK top_k(const Operand& x, const Dim& count, int64_t axis) {
  const CallSite site("top_k", x);
  const Variable indices = first_in_order(x, count, axis, Order::descending);
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace weft
