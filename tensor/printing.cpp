// Tensors as text.

#include "weft/tensor/convert.h"
#include "weft/tensor/tensor.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr int64_t longest_whole_axis = 10;
constexpr int64_t shown_at_each_end = 3;

std::string element_text(const Tensor& element) {
  return dispatch(element.dtype(), [&]<class T>() { return text("{}", Arithmetic<T>{*element.data<const T>()}); });
}

// The axes before `axis` have size one.
std::string elements_text(const Tensor& tensor, size_t axis) {
  if (axis == tensor.rank()) return element_text(tensor);
  const std::string separator = axis + 1 == tensor.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  const int64_t size = tensor.shape()[axis];
  std::string result = "[";
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) result += separator;
    if (size > longest_whole_axis && i == shown_at_each_end) {
      result += "..." + separator;
      i = size - shown_at_each_end;
    }
    result += elements_text(tensor.slice(axis, i, i + 1), axis + 1);
  }
  return result + "]";
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  const std::string type = text("{}{}", tensor.dtype(), tensor.shape());
  if (tensor.is_sparse()) {
    const auto [values, columns, row_offsets] = tensor.sparse_parts();
    return text("sparse {}\nvalues: {}\ncolumns: {}\nrow offsets: {}", type, values, columns, row_offsets);
  }
  if (tensor.size() == 0) return type + " []";
  return type + (tensor.rank() > 1 ? "\n" : " ") + elements_text(tensor.to(Device::cpu()), 0);
}

}  // namespace weft
