#include "weft/tests/support/tensors.h"

#include <cmath>

#include "weft/tensor/fill.h"
#include "weft/tensor/storage.h"

namespace weft::test {
namespace {

// What lies around the copy is NaN as a float, so that a stray read shows in the result.
Tensor placed(const Tensor& tensor, const Strides& strides, int64_t offset, int64_t capacity, Device device) {
  const auto view_of = [&](const Tensor& block) {
    return Tensor::wrap(block.slice(0, offset, offset + 1).bytes(), {tensor.dtype(), tensor.shape(), strides},
                        block.device(), false, block.storage());
  };
  const Tensor block = Tensor::full(tensor.dtype(), {capacity}, is_floating(tensor.dtype()) ? NAN : 99);
  view_of(block).copy_from(tensor);
  return view_of(block.to(device));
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

Tensor misaligned(const Tensor& tensor, Device device) {
  return placed(tensor, dense_strides(tensor.shape()), 1, tensor.size() + 2, device);
}

Tensor scattered(const Tensor& tensor, Device device) {
  if (tensor.rank() == 0 || tensor.size() == 0) return misaligned(tensor, device);
  Strides strides;
  int64_t capacity = 2;
  for (const int64_t size : tensor.shape()) {
    strides.push_back(capacity);
    capacity *= size;
  }
  strides[0] = -2;
  return placed(tensor, strides, 2 * tensor.shape()[0] - 1, capacity, device);
}

}  // namespace weft::test
