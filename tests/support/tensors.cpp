#include "weft/tests/support/tensors.h"

#include <cmath>
#include <cstring>

#include "weft/tensor/fill.h"
#include "weft/tensor/storage.h"

namespace weft::test {
namespace {

// What lies around the copy is NaN as a float, so that a stray read shows in the result.
Tensor placed(const Tensor& tensor, const Strides& strides, int64_t offset, int64_t capacity) {
  const size_t element_bytes = size_of(tensor.dtype());
  const size_t bytes = static_cast<size_t>(capacity) * element_bytes;
  const auto storage = std::make_shared<Storage>(Device::cpu(), bytes);
  std::memset(storage->address(), tensor.dtype() == boolean ? 1 : 0xFF, bytes);
  Tensor result = Tensor::wrap(storage->address() + static_cast<size_t>(offset) * element_bytes,
                               {tensor.dtype(), tensor.shape(), strides}, Device::cpu(), false, storage);
  result.copy_from(tensor);
  return result;
}

}  // namespace

Tensor random_tensor(DType dtype, const Shape& shape, double low, double high, uint64_t seed) {
  if (is_floating(dtype)) return filled(dtype, shape, {Fill::Kind::uniform, low, high - low, seed});
  const Tensor draws = random_tensor(f64, shape, low, high, seed);
  auto* first = draws.data<double>();
  std::transform(first, first + draws.size(), first, [](double draw) { return std::floor(draw); });
  return draws.cast(dtype);
}

Tensor counting(DType dtype, const Shape& shape) {
  const Tensor result = Tensor::empty(i64, shape);
  auto* elements = result.data<int64_t>();
  for (int64_t i = 0, count = result.size(); i < count; ++i) elements[i] = i;
  return result.cast(dtype);
}

std::vector<double> values_of(const Tensor& tensor) { return tensor.to(Device::cpu()).cast(f64).to_vector<double>(); }

Tensor misaligned(const Tensor& tensor) { return placed(tensor, dense_strides(tensor.shape()), 1, tensor.size() + 2); }

Tensor scattered(const Tensor& tensor) {
  if (tensor.rank() == 0 || tensor.size() == 0) return misaligned(tensor);
  Strides strides;
  int64_t capacity = 2;
  for (const int64_t size : tensor.shape()) {
    strides.push_back(capacity);
    capacity *= size;
  }
  strides[0] = -2;
  return placed(tensor, strides, 2 * tensor.shape()[0] - 1, capacity);
}

}  // namespace weft::test
