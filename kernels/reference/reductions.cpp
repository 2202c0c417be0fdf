#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/kernels/reference/arithmetic.h"
#include "weft/kernels/reference/table.h"

namespace weft::reference {
namespace {

// `x` with the reduced axes last, so that each result comes from adjacent elements.
Tensor reduced_axes_last(const Tensor& x, const Integers& axes) {
  Integers permutation(x.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::ranges::stable_partition(permutation, [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  return x.transpose(permutation);
}

template <class Accumulator, class Combine>
void reduce_with(const Call& call, double identity, Combine combine) {
  constexpr DType wide = dtype_of<Accumulator>();
  const Tensor rows = reduced_axes_last(call.inputs[0], call.node.attributes.integers("axes")).cast(wide);
  // Saturating turns an infinity into the extreme of an integer dtype.
  const Tensor result = Tensor::full(rows.size() == 0 ? call.output().dtype() : wide, call.output().shape(), identity);
  if (rows.size() > 0) {
    const int64_t count = result.size();
    const int64_t length = rows.size() / count;
    const auto* row = rows.data<const Accumulator>();
    auto* totals = result.data<Accumulator>();
    for (int64_t i = 0; i < count; ++i, row += length)
      totals[i] = std::accumulate(row, row + length, totals[i], combine);
  }
  call.store(result);
}

template <class Accumulator>
void reduce_in(const Call& call) {
  const double lowest = call.output().dtype() == boolean ? 0 : -HUGE_VAL;
  switch (reduction_of(call.node)) {
    case ScalarOp::multiply: return reduce_with<Accumulator>(call, 1, arithmetic::multiply);
    case ScalarOp::maximum: return reduce_with<Accumulator>(call, lowest, arithmetic::maximum);
    case ScalarOp::minimum: return reduce_with<Accumulator>(call, HUGE_VAL, arithmetic::minimum);
    default: return reduce_with<Accumulator>(call, 0, arithmetic::add);
  }
}

void reduce(const Call& call) {
  const DType dtype = call.output().dtype();
  if (is_floating(dtype)) return reduce_in<double>(call);
  return dtype == u64 ? reduce_in<uint64_t>(call) : reduce_in<int64_t>(call);
}

}  // namespace

Entries reduction_entries() { return {{&op::reduce, reduce}}; }

}  // namespace weft::reference
