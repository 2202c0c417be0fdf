#include "weft/graph/passes/views.h"

#include "weft/graph/primitives.h"

namespace weft {
namespace {

Dims dense_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

// Merges the view's axes into runs of evenly spaced elements. It works if each run is a whole number of new axes.
std::optional<Dims> reshaped_strides(const View& view, const Dims& dims) {
  Dims strides(dims.size(), 0);
  size_t next = dims.size();
  for (size_t axis = view.dims.size(); axis > 0;) {
    if (view.dims[--axis] == 1) continue;
    const Dim& stride = view.strides[axis];
    Dim run = view.dims[axis];
    while (axis > 0 && (view.dims[axis - 1] == 1 || view.strides[axis - 1] == stride * run))
      run = run * view.dims[--axis];
    for (Dim covered = 1; covered != run; covered = covered * dims[next]) {
      if (next == 0) return std::nullopt;
      strides[--next] = stride * covered;
    }
  }
  return strides;
}

}  // namespace

View View::whole(const Variable& base) { return {base, base.dims(), dense_strides(base.dims()), 0}; }

std::optional<View> View::through(const Node& node) const {
  View result{base, node.types[0].dims, {}, offset};
  if (node.is(op::reshape)) {
    const auto reshaped = is_dense() ? dense_strides(result.dims) : reshaped_strides(*this, result.dims);
    if (!reshaped) return std::nullopt;
    result.strides = *reshaped;
  } else if (node.is(op::transpose)) {
    for (const int64_t axis : node.attributes.integers("permutation")) result.strides.push_back(strides[axis]);
  } else if (node.is(op::broadcast)) {
    result.strides.resize(result.dims.size() - dims.size());
    for (size_t axis = 0; axis < dims.size(); ++axis) result.strides.push_back(dims[axis] == 1 ? 0 : strides[axis]);
  } else {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      result.strides.push_back(strides[axis] * node.attributes.integers("steps")[axis]);
      result.offset = result.offset + strides[axis] * node.attributes.dims("starts")[axis];
    }
  }
  return result;
}

bool View::is_dense() const {
  if (element_count(dims) == 0) return true;
  const Dims expected = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != expected[axis]) return false;
  }
  return true;
}

bool View::is_whole() const { return offset == 0 && element_count(dims) == element_count(base.dims()) && is_dense(); }

}  // namespace weft
