#include "weft/tensor/shape.h"

#include <algorithm>

#include "weft/tensor/text.h"

namespace weft {

int64_t element_count(const Shape& shape) {
  if (shape.size() > max_rank) fail("a shape has {} axes, and the limit is {}", shape.size(), max_rank);
  // Empty axes stay out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", shape);
    if (size == 0) {
      is_empty = true;
    } else if (__builtin_mul_overflow(product, size, &product)) {
      fail("the element count of shape {} overflows 64 bits", shape);
    }
  }
  return is_empty ? 0 : product;
}

Strides dense_strides(const Shape& shape) {
  element_count(shape);
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool is_dense(const Shape& shape, const Strides& strides) {
  if (shape.size() != strides.size()) fail("shape {} and strides {} differ in rank", shape, strides);
  if (element_count(shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

}  // namespace weft
