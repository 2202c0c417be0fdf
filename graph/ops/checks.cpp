#include "weft/graph/ops/checks.h"

#include <algorithm>
#include <utility>

#include "weft/graph/symbol.h"

namespace weft {
namespace {

std::string_view name_of(Domain domain) {
  switch (domain) {
    case Domain::floats: return "floating-point numbers";
    case Domain::booleans: return "bool";
    default: return "numbers";
  }
}

bool counts_tokens(const Dim& dim) {
  const auto symbol = as_symbol(dim);
  return symbol && symbol->kind == Symbol::Kind::tokens;
}

}  // namespace

void expect_inputs(const Node& node, size_t count) {
  if (node.inputs.size() != count) fail("expected {} inputs, but got {}", count, node.inputs.size());
}

void expect_domain(const Variable& x, Domain domain, std::string_view role) {
  if (!contains(domain, x.dtype())) fail("expected {} to hold {}, but got {}", role, name_of(domain), x.type());
}

void expect_dtype(const Variable& x, DType dtype, std::string_view role) {
  if (x.dtype() != dtype) fail("expected {} to be {}, but got {}", role, dtype, x.type());
}

void expect_rank(const Variable& x, size_t rank, std::string_view role) {
  if (x.rank() != rank) fail("expected {} to have rank {}, but got {}", role, rank, x.type());
}

void expect_min_rank(const Variable& x, size_t rank, std::string_view role) {
  if (x.rank() < rank) fail("expected {} to have rank {} or more, but got {}", role, rank, x.type());
}

void expect_type(const Variable& x, const Type& type, std::string_view role) {
  if (x.dtype() != type.dtype || x.rank() != type.dims.size()) {
    fail("expected {} to be {}, but got {}", role, type, x.type());
  }
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (unify(type.dims[axis], x.dims()[axis])) continue;
    fail("expected {} to be {}, but got {}: {}", role, type, x.type(), mismatch(type.dims[axis], x.dims()[axis]));
  }
}

size_t axis_of(const Node& node, size_t rank) {
  const int64_t axis = node.attributes.integer("axis");
  if (axis < 0 || std::cmp_greater_equal(axis, rank)) fail("expected an axis in [0, {}), but got {}", rank, axis);
  return static_cast<size_t>(axis);
}

std::string mismatch(const Dim& a, const Dim& b) {
  if (!counts_tokens(a) || !counts_tokens(b)) return text("{} and {} differ", a, b);
  return text(
      "the sequence axes \"{}\" and \"{}\" are unrelated; if their sequences always have equal lengths, declare both "
      "inputs on one axis or use `reconcile`",
      as_symbol(a)->name, as_symbol(b)->name);
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims dims(std::max(a.size(), b.size()), 1);
  std::ranges::copy_backward(a, dims.end());
  auto dim = dims.end() - std::ssize(b);
  for (const Dim& other : b) {
    if (is_one(*dim)) {
      *dim = other;
    } else if (!is_one(other) && !unify(*dim, other)) {
      fail("expected shapes that broadcast, but got {} and {}: {}", a, b, mismatch(*dim, other));
    }
    ++dim;
  }
  return dims;
}

}  // namespace weft
