#include "weft/graph/ops/matmul.h"

#include <algorithm>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/primitives.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

// Takes vectors too.
void expect_factors(const Variable& a, const Variable& b) {
  expect_min_rank(a, 1, "the left factor");
  expect_min_rank(b, 1, "the right factor");
  expect_domain(a, Domain::numbers, "the left factor");
  expect_dtype(b, a.dtype(), "the right factor");
  const Dim& rows = b.dim(b.rank() == 1 ? -1 : -2);
  if (unify(a.dim(-1), rows)) return;
  fail("expected equal inner sizes, but got {} and {}: {}", a.type(), b.type(), mismatch(a.dim(-1), rows));
}

Dims batch_of(const Variable& x) { return dims_between(x.dims(), 0, x.rank() - 2); }

Types infer_matmul(const Node& node) {
  expect_inputs(node, 2);
  const Variable& a = node.inputs[0];
  const Variable& b = node.inputs[1];
  expect_min_rank(a, 2, "the left factor");
  expect_rank(b, a.rank(), "the right factor");
  expect_factors(a, b);
  return result(a.dtype(), joined(broadcast_dims(batch_of(a), batch_of(b)), {a.dim(-2), b.dim(-1)}));
}

Variables matmul_gradient(const Backward& backward) {
  const Variable& a = backward.inputs[0];
  const Variable& b = backward.inputs[1];
  Variables gradients(2);
  if (backward.needs[1]) gradients[1] = sum_to(matmul(transpose(a), backward.seed()), b.dims());
  if (backward.needs[0]) gradients[0] = sum_to(matmul(backward.seed(), transpose(b)), a.dims());
  return gradients;
}

Variable with_rank(const Variable& x, size_t rank) { return reshape(x, joined(Dims(rank - x.rank(), 1), x.dims())); }

// All the rows of `a` [..., k] in one product with the matrix `b`.
Variable times_matrix(const Variable& a, const Variable& b) {
  const Dims leading = dims_between(a.dims(), 0, a.rank() - 1);
  const Variable rows = reshape(a, {element_count(leading), a.dim(-1)});
  return reshape(apply(op::matmul, {rows, b}), joined(leading, {b.dim(1)}));
}

}  // namespace

const Op& op::matmul = define({.name = "matmul", .infer = infer_matmul, .gradient = matmul_gradient});

Variable matmul(const Operand& a, const Operand& b) {
  const CallSite site("matmul", a);
  checking([&] { expect_factors(a, b); });
  if (b.rank() == 1) return squeeze(times_matrix(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return times_matrix(a, b);
  const size_t rank = std::max(a.rank(), b.rank());
  const Variable product = apply(op::matmul, {with_rank(a, rank), with_rank(b, rank)});
  return a.rank() == 1 ? squeeze(product, -2) : product;
}

}  // namespace weft
