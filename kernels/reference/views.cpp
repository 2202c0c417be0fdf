#include "weft/graph/ops/agreement.h"
#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

void reshape(const Call& call) { call.output().copy_from(call.inputs[0].reshape(call.output().shape())); }

void transpose(const Call& call) {
  call.output().copy_from(call.inputs[0].transpose(call.node.attributes.integers("permutation")));
}

void broadcast(const Call& call) { call.output().copy_from(call.inputs[0].broadcast(call.output().shape())); }

void slice(const Call& call) {
  const Tensor& x = call.inputs[0];
  check_agreement(call.node, x.shape(), call.output().shape());
  if (call.output().size() == 0) return;
  const Shape starts = call.bindings.evaluate(call.node.attributes.dims("starts"));
  const Integers& steps = call.node.attributes.integers("steps");
  Tensor corner = x;
  Layout layout = {x.dtype(), call.output().shape(), x.strides()};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t first = starts[axis];
    const int64_t last = first + (layout.shape[axis] - 1) * steps[axis];
    if (std::min(first, last) < 0 || std::max(first, last) >= x.shape()[axis]) {
      fail("positions {} to {} are outside axis {} of shape {}", first, last, axis, x.shape());
    }
    corner = corner.slice(axis, first, first + 1);
    if (first != last) layout.strides[axis] *= steps[axis];
  }
  call.output().copy_from(Tensor::wrap(corner.bytes(), layout, Device::cpu(), true));
}

void concat(const Call& call) {
  const auto axis = static_cast<size_t>(call.node.attributes.integer("axis"));
  int64_t begin = 0;
  for (const Tensor& part : call.inputs) {
    const int64_t end = begin + part.shape()[axis];
    call.output().slice(axis, begin, end).copy_from(part);
    begin = end;
  }
}

}  // namespace

Entries view_entries() {
  return {{&op::reshape, reshape},
          {&op::transpose, transpose},
          {&op::broadcast, broadcast},
          {&op::slice, slice},
          {&op::concat, concat}};
}

}  // namespace weft::reference
