#pragma once

// Making and reading tensors in tests.

#include <cstdint>
#include <vector>

#include "weft/tensor/tensor.h"

namespace weft::test {

inline const std::vector<DType> all_dtypes = {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

// Uniform in [low, high), rounded down for integers and bool. Floats of every dtype get the same numbers, rounded.
Tensor random_tensor(DType dtype, const Shape& shape, double low, double high, uint64_t seed);

// 0, 1, 2... in row-major order.
Tensor counting(DType dtype, const Shape& shape);

// The elements in row-major order, from any dtype and device.
std::vector<double> values_of(const Tensor& tensor);

// Copies on `device` with the same elements: dense but one element past an aligned address; and with the axes in
// reverse order in memory, the first one running backwards, and a gap after each element.
Tensor misaligned(const Tensor& tensor, Device device = {});
Tensor scattered(const Tensor& tensor, Device device = {});

}  // namespace weft::test
