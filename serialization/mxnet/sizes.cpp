#include "weft/serialization/mxnet/sizes.h"

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/symbol.h"

namespace weft::mxnet {
namespace {

// Also solves an equation that is linear in one open size, such as 50 * (length - 2) = 400.
void settle(const Dim& a, const Dim& b) {
  if (unify(a, b)) return;
  const std::vector<Term> terms = (a - b).polynomial().terms;
  if (terms.size() != 2 || terms[0].factors.size() != 1 || !terms[1].factors.empty()) return;
  const Dim solution = (Dim(0) - terms[1].coefficient) / terms[0].coefficient;
  if (solution.value() < 1 || solution * terms[0].coefficient + terms[1].coefficient != 0) return;
  unify(Dim(Polynomial{{{1, terms[0].factors}}}), solution);
}

// An input whose rank is being inferred has the axes of the weight beside it, though it would broadcast with fewer.
void expect_no_lost_axes(const Variable& x, const Variable& other) {
  if (x.rank() < other.rank() && std::ranges::any_of(x.dims(), &Dim::is_open) && element_count(other.dims()).known()) {
    fail("expected as many axes as {} has, but got {}", other.type(), x.rank());
  }
}

}  // namespace

Variable agreed(const Variable& x, const Dims& dims) {
  for (size_t axis = 0; x.rank() == dims.size() && axis < dims.size(); ++axis) settle(x.dims()[axis], dims[axis]);
  return conformed(x, dims);
}

Variable agreed(const Variable& x, int64_t axis, const Dim& size) {
  settle(x.dim(axis), size);
  return conformed(x, axis, size);
}

Variables same_sized(Variables operands, int64_t except) {
  if (operands.empty()) fail("expected at least one input, but got none");
  Dims common = operands[0].dims();
  for (const Variable& x : operands) {
    if (x.rank() != common.size()) fail("expected inputs of one rank, but got {} and {}", operands[0].type(), x.type());
    for (int64_t axis = 0; axis < std::ssize(common); ++axis) {
      if (axis == except) continue;
      settle(x.dim(axis), common[axis]);
      common[axis] = plainer(common[axis], x.dim(axis));
    }
  }
  for (Variable& x : operands) {
    if (except >= 0) common[except] = x.dim(except);
    x = conformed(x, common);
  }
  return operands;
}

Variable sum_of(const Variables& operands) {
  Variable total;
  for (const Variable& x : same_sized(operands)) total = total ? total + x : x;
  return total;
}

Variables broadcasting(const Variables& operands) {
  for (size_t i = 1; i < operands.size(); ++i) {
    const Variable& a = operands[i - 1];
    const Variable& b = operands[i];
    expect_no_lost_axes(a, b);
    expect_no_lost_axes(b, a);
    for (int64_t axis = -std::min(std::ssize(a.dims()), std::ssize(b.dims())); axis < 0; ++axis) {
      if (!is_one(a.dim(axis)) && !is_one(b.dim(axis))) settle(b.dim(axis), a.dim(axis));
    }
  }
  return broadcastable(operands);
}

Variable reshaped(const Variable& x, const Dims& dims) {
  if (std::ranges::none_of(dims, is_negative)) settle(element_count(x.dims()), element_count(dims));
  return reshape_agreeing(x, dims);
}

Variable as_rows(const Variable& x) {
  return reshape(x, {x.dim(0), element_count(dims_between(x.dims(), 1, x.rank()))});
}

}  // namespace weft::mxnet
