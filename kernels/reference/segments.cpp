#include "weft/kernels/reference/segments.h"

#include <algorithm>
#include <numeric>

#include "weft/graph/sequence_primitives.h"
#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

void cumsum(const Call& call) {
  dispatch_accumulator(call.output().dtype(), [&]<class T>() {
    const Tensor result = call.inputs[0].cast(dtype_of<T>());
    const int64_t length = result.shape()[1];
    const int64_t width = result.shape()[2];
    T* sums = result.data<T>();
    for (int64_t i = 0, count = result.size(); i < count; ++i) {
      if (i / width % length != 0) sums[i] += sums[i - width];
    }
    call.store(result);
  });
}

template <class T>
void argsort_as(const Call& call) {
  const std::vector<T> x = call.inputs[0].cast(dtype_of<T>()).template to_vector<T>();
  const int64_t length = call.inputs[0].shape()[1];
  const int64_t count = call.output().shape()[1];
  const bool is_descending = call.node.attributes.integer("descending") != 0;
  check_sorted_count(count, length);
  std::vector<int64_t> order(static_cast<size_t>(length));
  for (int64_t row = 0; row < call.output().shape()[0]; ++row) {
    const T* keys = x.data() + row * length;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return is_descending ? sorts_before(keys[b], keys[a]) : sorts_before(keys[a], keys[b]);
    });
    std::copy_n(order.begin(), count, call.output().data<int64_t>() + row * count);
  }
}

void argsort(const Call& call) {
  const DType dtype = call.inputs[0].dtype();
  if (is_floating(dtype)) return argsort_as<double>(call);
  return dtype == u64 ? argsort_as<uint64_t>(call) : argsort_as<int64_t>(call);
}

void segment_ids(const Call& call) {
  const std::vector<int64_t> offsets = call.inputs[0].to_vector<int64_t>();
  check_offsets(offsets, call.output().size());
  auto* ids = call.output().data<int64_t>();
  for (size_t i = 0; i + 1 < offsets.size(); ++i) std::fill(ids + offsets[i], ids + offsets[i + 1], i);
}

// `reduce`, on one segment after another.
void segment_reduce(const Call& call) {
  const Tensor& x = call.inputs[0];
  const std::vector<int64_t> offsets = call.inputs[1].to_vector<int64_t>();
  check_offsets(offsets, x.shape()[0]);
  const Variable over_tokens =
      apply(op::reduce, {call.node.inputs[0]}, Attributes(call.node.attributes).set("axes", Integers{0}));
  for (size_t i = 0; i + 1 < offsets.size(); ++i) {
    const auto row = static_cast<int64_t>(i);
    implementation_of(op::reduce)({over_tokens.node(),
                                   call.bindings,
                                   {x.slice(0, offsets[i], offsets[i + 1])},
                                   {call.output().slice(0, row, row + 1)}});
  }
}

void checked(const Call& call) {
  check_not_negative(call.node, call.inputs[0].to_vector<int64_t>());
  call.store(call.inputs[0]);
}

}  // namespace

void check_offsets(std::span<const int64_t> offsets, int64_t tokens) {
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != tokens || !std::ranges::is_sorted(offsets)) {
    fail("its offsets do not rise from 0 to {}", tokens);
  }
}

void check_not_negative(const Node& checked, std::span<const int64_t> values) {
  const auto negative = std::ranges::find_if(values, [](int64_t value) { return value < 0; });
  if (negative != values.end()) fail("{} {}", checked.attributes.text("cause"), negative - values.begin());
}

void check_sorted_count(int64_t count, int64_t length) {
  if (count > length) fail("expected a count of 0 to {}, but got {}", length, count);
}

Entries sequence_entries() {
  return {{&op::cumsum, cumsum},
          {&op::argsort, argsort},
          {&op::segment_ids, segment_ids},
          {&op::segment_reduce, segment_reduce},
          {&op::checked, checked}};
}

}  // namespace weft::reference
