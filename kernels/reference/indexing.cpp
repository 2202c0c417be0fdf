#include <algorithm>

#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

// Calls `visit(picked, row)` with the row of [b * k] and the row of [b * n] that each of `indices` [b, k] pairs.
template <class Visit>
void for_each_index(const Tensor& indices, int64_t rows, const Visit& visit) {
  const auto* values = indices.data<const int64_t>();
  for (int64_t picked = 0, count = indices.size(); picked < count; ++picked) {
    const int64_t index = values[picked];
    if (index < 0 || index >= rows) fail("index {} is outside [0, {})", index, rows);
    visit(picked, picked / indices.shape()[1] * rows + index);
  }
}

void gather(const Call& call) {
  const Tensor& x = call.inputs[0];
  const int64_t row_bytes = x.shape()[2] * static_cast<int64_t>(size_of(x.dtype()));
  const std::byte* source = x.bytes();
  std::byte* target = call.output().mutable_bytes();
  for_each_index(call.inputs[1], x.shape()[1], [&](int64_t picked, int64_t row) {
    std::copy_n(source + row * row_bytes, row_bytes, target + picked * row_bytes);
  });
}

void scatter_add(const Call& call) {
  dispatch_accumulator(call.output().dtype(), [&]<class T>() {
    const Tensor updates = call.inputs[0].cast(dtype_of<T>());
    const Tensor result = Tensor::zeros(dtype_of<T>(), call.output().shape());
    const int64_t width = result.shape()[2];
    const T* source = updates.data<const T>();
    T* sums = result.data<T>();
    for_each_index(call.inputs[1], result.shape()[1], [&](int64_t picked, int64_t row) {
      for (int64_t i = 0; i < width; ++i) sums[row * width + i] += source[picked * width + i];
    });
    call.store(result);
  });
}

}  // namespace

Entries indexing_entries() { return {{&op::gather, gather}, {&op::scatter_add, scatter_add}}; }

}  // namespace weft::reference
