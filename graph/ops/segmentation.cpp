#include "weft/graph/ops/segmentation.h"

#include "weft/graph/control_primitives.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

void expect_integer_vector(const Variable& x, std::string_view role) {
  expect_dtype(x, i64, role);
  expect_rank(x, 1, role);
}

Variable segment_reduce(ScalarOp kind, const Variable& x, const Variable& offsets) {
  return apply(op::segment_reduce, {x, offsets}, {{"kind", std::string(info_of(kind).name)}});
}

Types infer_segment_ids(const Node& node) {
  expect_inputs(node, 1);
  expect_integer_vector(node.inputs[0], "the offsets");
  const Dims& tokens = node.attributes.dims();
  if (tokens.size() != 1) fail("expected one size, but got {}", tokens);
  return result(i64, tokens);
}

Types infer_segment_reduce(const Node& node) {
  expect_inputs(node, 2);
  const Variable& x = node.inputs[0];
  expect_rank(x, 2, "x");
  expect_integer_vector(node.inputs[1], "the offsets");
  const ScalarOp kind = reduction_of(node);
  if (kind == ScalarOp::multiply) fail("expected the kind add, maximum or minimum, but got multiply");
  expect_domain(x, info_of(kind).domain);
  return result(x.dtype(), {node.inputs[1].dim(0) - 1, x.dim(1)});
}

// Equal extremes share the gradient.
Variables segment_reduce_gradient(const Backward& backward) {
  const Variable& x = backward.inputs[0];
  const Variable& offsets = backward.inputs[1];
  const Variable owners = segment_ids(offsets, x.dim(0));
  const Variable dy = gather(backward.seed(), owners);
  if (reduction_of(backward.node) == ScalarOp::add) return {dy, {}};
  const Variable chosen = logical_or(equal(x, gather(backward.outputs[0], owners)), is_nan(x));
  const Variable count = segment_reduce(ScalarOp::add, cast(chosen, x.dtype()), offsets);
  return {where(chosen, dy / gather(count, owners), 0), {}};
}

Types infer_checked(const Node& node) {
  expect_inputs(node, 1);
  expect_integer_vector(node.inputs[0], "x");
  node.attributes.text("cause");
  return {node.inputs[0].type()};
}

Types infer_permute(const Node& node) {
  expect_inputs(node, 3);
  const Variable& x = node.inputs[0];
  expect_min_rank(x, 1, "x");
  expect_integer_vector(node.inputs[1], "the order");
  expect_type(node.inputs[2], {i64, {x.dim(0)}}, "the inverse");
  return result(x.dtype(), with_first(x.dims(), node.inputs[1].dim(0)));
}

Variables permute_gradient(const Backward& backward) {
  return {permuted(backward.seed(), backward.inputs[2], backward.inputs[1]), {}, {}};
}

Variables decompose_permute(const Node& node) { return {gather(node.inputs[0], node.inputs[1])}; }

}  // namespace

const Op& op::segment_ids = define({.name = "segment_ids", .infer = infer_segment_ids});
const Op& op::segment_reduce =
    define({.name = "segment_reduce", .infer = infer_segment_reduce, .gradient = segment_reduce_gradient});
const Op& op::checked = define({.name = "checked", .infer = infer_checked});
const Op& op::permute =
    define({.name = "permute", .infer = infer_permute, .gradient = permute_gradient, .decompose = decompose_permute});

Segmentation::Segmentation(const Variable& x, std::string_view role) : offsets_(find_offsets(x)) {
  if (!offsets_) reject("expected {} to be sequences, but got {}; `sequence_of` declares them", role, x.type());
  tokens_ = x.dim(0);
}

Segmentation Segmentation::with_lengths(const Variable& lengths, const Dim& like) {
  return Segmentation(sized_range(offsets_of(lengths), like));
}

Variable Segmentation::starts() const { return slice(offsets_, 0, 0, batch()); }
Variable Segmentation::ends() const { return slice(offsets_, 0, 1, batch() + 1); }
Variable Segmentation::lengths() const { return ends() - starts(); }
Variable Segmentation::owners() const { return segment_ids(offsets_, tokens_); }
Variable Segmentation::positions() const { return arange(tokens_) - spread(starts()); }
Variable Segmentation::spread(const Variable& values) const { return gather(values, owners()); }

Variable Segmentation::reduce(ScalarOp kind, const Variable& x) const {
  const Variable rows = reshape(widen(x), {tokens_, element_count(with_first(x.dims(), 1))});
  return cast(reshape(segment_reduce(kind, rows, offsets_), with_first(x.dims(), batch())), x.dtype());
}

Dim sequence_axis(std::string name) { return dim_of({.kind = Symbol::Kind::tokens, .name = std::move(name)}); }

Variable offsets_of(const Variable& lengths) { return pad(cumsum(lengths), 0, 1, 0); }

Variable segment_ids(const Variable& offsets, const Dim& tokens) {
  return apply(op::segment_ids, {offsets}, {{"dims", Dims{tokens}}});
}

Dims with_first(Dims dims, const Dim& first) {
  dims.at(0) = first;
  return dims;
}

Variable provided(const Variable& holds, const Variable& values, std::string cause) {
  return apply(op::checked, {where(holds, values, -1)}, {{"cause", std::move(cause)}});
}

Variable permuted(const Variable& x, const Variable& order, const Variable& inverse) {
  return apply(op::permute, {x, order, inverse});
}

Variable gather_or_fill(const Variable& x, const Variable& holds, const Variable& indices, double fill) {
  return gather(pad(x, 0, 0, 1, fill), where(holds, indices, size_value(x.dim(0))));
}

}  // namespace weft
