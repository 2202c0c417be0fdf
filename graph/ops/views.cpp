// The views that keep every element: reshape, transpose and broadcast.

#include "weft/graph/ops/views.h"

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

Types infer_reshape(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  Types types = result(x.dtype(), node.attributes.dims());
  const Dim before = element_count(x.dims());
  const Dim after = element_count(types[0].dims);
  if (!unify(before, after)) {
    fail("expected sizes with the element count of {}, but got {}: {}", x.type(), types[0].dims,
         mismatch(before, after));
  }
  return types;
}

Variables reshape_gradient(const Backward& backward) { return {reshape(backward.seed(), backward.inputs[0].dims())}; }

Types infer_transpose(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  const Integers& permutation = node.attributes.integers("permutation");
  if (!std::ranges::is_permutation(permutation, first_axes(x.rank()))) {
    fail("expected a permutation of the axes of {}, but got {}", x.type(), permutation);
  }
  Dims dims;
  for (const int64_t axis : permutation) dims.push_back(x.dim(axis));
  return result(x.dtype(), dims);
}

Variables transpose_gradient(const Backward& backward) {
  const Integers& permutation = backward.node.attributes.integers("permutation");
  Axes inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i) inverse[static_cast<size_t>(permutation[i])] = static_cast<int64_t>(i);
  return {transpose(backward.seed(), inverse)};
}

Types infer_broadcast(const Node& node) {
  expect_inputs(node, 1);
  const Variable& x = node.inputs[0];
  const Dims& dims = node.attributes.dims();
  if (broadcast_dims(x.dims(), dims) != dims) fail("expected sizes that {} broadcasts to, but got {}", x.type(), dims);
  return result(x.dtype(), dims);
}

Variables broadcast_gradient(const Backward& backward) { return {sum_to(backward.seed(), backward.inputs[0].dims())}; }

}  // namespace

const Op& op::reshape = define({.name = "reshape", .infer = infer_reshape, .gradient = reshape_gradient});
const Op& op::transpose = define({.name = "transpose", .infer = infer_transpose, .gradient = transpose_gradient});
const Op& op::broadcast = define({.name = "broadcast", .infer = infer_broadcast, .gradient = broadcast_gradient});

// Equal sizes cancel first, so that symbols need not be divided.
Dim size_left(Dims all, const Dims& given) {
  Dim divisor = 1;
  for (const Dim& dim : given) {
    if (const auto same = std::ranges::find(all, dim); same != all.end()) {
      all.erase(same);
    } else {
      divisor = divisor * dim;
    }
  }
  if (divisor.known() == 0) fail("the size for -1 cannot be told beside a size of 0");
  return element_count(all) / divisor;
}

Variable reshape(const Operand& x, const Dims& dims) {
  const CallSite site("reshape", x);
  Dims sizes = dims;
  if (const auto left = std::ranges::find(sizes, Dim(-1)); left != sizes.end()) {
    *left = 1;
    if (std::ranges::any_of(sizes, is_negative)) reject("expected no negative size but one -1, but got {}", dims);
    *left = checking([&] { return size_left(x.dims(), sizes); });
  }
  if (sizes == x.dims()) return x;
  return apply(op::reshape, {x}, {{"dims", sizes}});
}

Variable flatten(const Operand& x, int64_t axis) {
  const CallSite site("flatten", x);
  const size_t first = normalize_axis(axis, x.rank());
  return reshape(x, joined(dims_between(x.dims(), 0, first), {element_count(dims_between(x.dims(), first, x.rank()))}));
}

Variable squeeze(const Operand& x, int64_t axis) {
  const CallSite site("squeeze", x);
  Dims dims = x.dims();
  const auto dim = dims.begin() + static_cast<ptrdiff_t>(normalize_axis(axis, x.rank()));
  if (!unify(*dim, 1)) reject("expected axis {} to have size 1, but got {}", axis, x.type());
  dims.erase(dim);
  return reshape(x, dims);
}

Variable unsqueeze(const Operand& x, int64_t axis) {
  const CallSite site("unsqueeze", x);
  Dims dims = x.dims();
  dims.insert(dims.begin() + static_cast<ptrdiff_t>(normalize_axis(axis, x.rank() + 1)), 1);
  return reshape(x, dims);
}

Variable transpose(const Operand& x, const Axes& permutation) {
  const CallSite site("transpose", x);
  Integers axes;
  for (const int64_t axis : permutation) axes.push_back(static_cast<int64_t>(normalize_axis(axis, x.rank())));
  if (axes == first_axes(x.rank())) return x;
  return apply(op::transpose, {x}, {{"permutation", axes}});
}

Variable transpose(const Operand& x) {
  const CallSite site("transpose", x);
  checking([&] { expect_min_rank(x, 2, "x"); });
  return move_axis(x, -1, -2);
}

Variable move_axis(const Operand& x, int64_t from, int64_t to) {
  const CallSite site("move_axis", x);
  const auto source = static_cast<int64_t>(normalize_axis(from, x.rank()));
  const auto target = static_cast<int64_t>(normalize_axis(to, x.rank()));
  Axes permutation = first_axes(x.rank());
  permutation.erase(permutation.begin() + source);
  permutation.insert(permutation.begin() + target, source);
  return transpose(x, permutation);
}

Variable broadcast(const Operand& x, const Dims& dims) {
  const CallSite site("broadcast", x);
  Variable value = as_dtype(x, is_floating(x.dtype()) ? f32 : i64);
  if (value.dims() == dims) return value;
  return apply(op::broadcast, {value}, {{"dims", dims}});
}

}  // namespace weft
