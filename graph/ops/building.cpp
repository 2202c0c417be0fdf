#include "weft/graph/ops/building.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/reductions.h"

namespace weft {

Variable as_dtype(const Operand& x, DType dtype) {
  if (!x.is_number() || x.dtype() == dtype) return x;
  const Tensor converted = x.value().cast(dtype);
  const double before = x.value().item();
  const double after = converted.item();
  const bool fits = is_floating(dtype) ? std::isfinite(after) == std::isfinite(before) : after == before;
  if (!fits) reject("expected a number that {} can hold, but got {}", dtype, before);
  return constant(converted.alias(true));
}

Variables in_one_dtype(const Operand& a, const Operand& b) {
  if (!a.is_number() && !b.is_number()) return {a, b};
  DType dtype = a.is_number() ? b.dtype() : a.dtype();
  if (a.is_number() && b.is_number() && (is_floating(a.dtype()) || is_floating(b.dtype()))) dtype = f32;
  return {as_dtype(a, dtype), as_dtype(b, dtype)};
}

Variable sum_to(const Variable& dy, const Dims& dims) {
  const size_t added = dy.rank() - dims.size();
  Axes axes;
  for (size_t axis = 0; axis < dy.rank(); ++axis) {
    const bool was_one = axis < added || is_one(dims[axis - added]);
    if (was_one && !is_one(dy.dims()[axis])) axes.push_back(static_cast<int64_t>(axis));
  }
  return reshape(sum(dy, axes, true), dims);
}

Axes first_axes(size_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims dims_between(const Dims& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end)};
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

NodeList nodes_since(const Variables& roots, uint64_t first_id) {
  NodeList nodes;
  std::unordered_set<const Node*> seen;
  auto visit = [&](const Variables& variables) {
    for (const Variable& x : variables) {
      if (x.node().id >= first_id && seen.insert(&x.node()).second) nodes.push_back(x.shared_node());
    }
  };
  visit(roots);
  for (size_t next = 0; next < nodes.size();) visit(nodes[next++]->inputs);
  std::ranges::sort(nodes, {}, [](const auto& node) { return node->id; });
  return nodes;
}

}  // namespace weft
