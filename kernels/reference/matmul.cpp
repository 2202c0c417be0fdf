#include "weft/kernels/reference/table.h"

namespace weft::reference {
namespace {

// The matrices of `operand` in `dtype`, one for each matrix of `result`.
Tensor matrices_of(const Tensor& operand, const Tensor& result, DType dtype) {
  Shape shape = result.shape();
  std::copy(operand.shape().end() - 2, operand.shape().end(), shape.end() - 2);
  return operand.broadcast(shape).cast(dtype);
}

// c [m, n] += a [m, k] times b [k, n].
template <class T>
void add_product(T* c, const T* a, const T* b, int64_t m, int64_t k, int64_t n) {
  for (int64_t row = 0; row < m; ++row) {
    for (int64_t inner = 0; inner < k; ++inner) {
      const T factor = a[row * k + inner];
      for (int64_t column = 0; column < n; ++column) c[row * n + column] += factor * b[inner * n + column];
    }
  }
}

void matmul(const Call& call) {
  if (call.output().size() == 0) return;
  dispatch_accumulator(call.output().dtype(), [&]<class T>() {
    const Tensor c = Tensor::zeros(dtype_of<T>(), call.output().shape());
    const Tensor a = matrices_of(call.inputs[0], c, c.dtype());
    const Tensor b = matrices_of(call.inputs[1], c, c.dtype());
    const int64_t m = a.shape()[a.rank() - 2];
    const int64_t k = a.shape().back();
    const int64_t n = b.shape().back();
    for (int64_t i = 0; i < c.size() / (m * n); ++i) {
      add_product(c.data<T>() + i * m * n, a.data<const T>() + i * m * k, b.data<const T>() + i * k * n, m, k, n);
    }
    call.store(c);
  });
}

}  // namespace

Entries matmul_entries() { return {{&op::matmul, matmul}}; }

}  // namespace weft::reference
