// The members of Tensor that make and read sparse matrices.

#include <utility>

#include "weft/tensor/convert.h"
#include "weft/tensor/tensor.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

using Indices = std::vector<int64_t>;

Tensor vector_of(const Indices& indices, Device device) {
  return Tensor::from({std::ssize(indices)}, indices).to(device);
}

void check_types(const Shape& shape, const SparseParts& parts) {
  const auto& [values, columns, row_offsets] = parts;
  if (shape.size() != 2) fail("a sparse tensor is a matrix, but the shape is {}", shape);
  element_count(shape);
  if (values.rank() != 1) fail("sparse values must be a vector, but are {}{}", values.dtype(), values.shape());
  if (columns.dtype() != i64 || columns.shape() != values.shape()) {
    fail("sparse columns must be int64{}, one for each value, but are {}{}", values.shape(), columns.dtype(),
         columns.shape());
  }
  if (row_offsets.dtype() != i64 || row_offsets.rank() != 1 || row_offsets.size() - 1 != shape[0]) {
    fail("sparse row offsets must be int64[{} + 1], but are {}{}", shape[0], row_offsets.dtype(), row_offsets.shape());
  }
  if (columns.device() != values.device() || row_offsets.device() != values.device()) {
    fail("the parts of a sparse tensor must be on one device, but are on {}, {} and {}", values.device(),
         columns.device(), row_offsets.device());
  }
}

// The checked indices, on the host. They may be the caller's memory, which can change, so each reader checks again.
struct Pattern {
  Indices columns;
  Indices offsets;

  Pattern(const SparseParts& parts, int64_t width)
      : columns(parts.columns.to_vector<int64_t>()), offsets(parts.row_offsets.to_vector<int64_t>()) {
    if (offsets.front() != 0 || offsets.back() != std::ssize(columns)) {
      fail("sparse row offsets must run from 0 to the number of entries, {}, but run from {} to {}", columns.size(),
           offsets.front(), offsets.back());
    }
    if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
      fail("sparse row offsets must not fall, but offset {} is {}, after {}", fall - offsets.begin(), *fall, fall[-1]);
    }
    for_each([&](int64_t row, int64_t column, int64_t /*entry*/) {
      if (column < 0 || column >= width) fail("sparse row {} has column {}, outside [0, {})", row, column, width);
    });
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t row = 0; row + 1 < std::ssize(offsets); ++row) {
      for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) visit(row, columns[entry], entry);
    }
  }
};

// Integers wrap, and bool gives whether either holds.
template <class T>
T sum_of(T a, T b) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  return convert<T>(convert<Sum>(a) + convert<Sum>(b));
}

}  // namespace

Tensor Tensor::sparse(Shape shape, SparseParts parts) {
  check_types(shape, parts);
  const Pattern checked(parts, shape[1]);
  return unchecked_sparse(std::move(shape), std::move(parts));
}

Tensor Tensor::unchecked_sparse(Shape shape, SparseParts parts) {
  const Tensor& values = parts.values;
  Tensor result(values.storage(), {values.dtype(), std::move(shape), {}}, values.is_read_only());
  result.sparse_ = std::make_shared<const SparseParts>(std::move(parts));
  return result;
}

SparseParts Tensor::sparse_parts() const {
  if (!is_sparse()) fail("{}{} is not sparse: call to_sparse() first", dtype(), shape());
  return {sparse_->values.alias(read_only_), sparse_->columns.alias(true), sparse_->row_offsets.alias(true)};
}

void Tensor::expect_strided(const char* action) const {
  if (is_sparse()) fail("cannot {} a sparse tensor, {}{}: use dense() or sparse_parts()", action, dtype(), shape());
}

Tensor Tensor::sparse_rows(int64_t begin, int64_t end) const {
  const auto [values, columns, row_offsets] = sparse_parts();
  Indices offsets = row_offsets.slice(0, begin, end + 1).to_vector<int64_t>();
  const int64_t first = offsets.front();
  SparseParts parts = {values.slice(0, first, offsets.back()), columns.slice(0, first, offsets.back()), {}};
  for (int64_t& offset : offsets) offset -= first;
  parts.row_offsets = vector_of(offsets, device());
  return unchecked_sparse({end - begin, shape()[1]}, std::move(parts));
}

Tensor Tensor::densified() const {
  const int64_t width = shape()[1];
  const Pattern pattern(*sparse_, width);
  const Tensor values = sparse_->values.to(Device::cpu()).dense();
  const Tensor result = zeros(dtype(), shape());
  dispatch(dtype(), [&]<class T>() {
    const T* stored = values.data<const T>();
    T* elements = result.data<T>();
    pattern.for_each([&](int64_t row, int64_t column, int64_t entry) {
      T& element = elements[row * width + column];
      element = sum_of(element, stored[entry]);
    });
  });
  return result.to(device());
}

Tensor Tensor::to_sparse() const {
  if (is_sparse()) return *this;
  if (rank() != 2) fail("only a matrix can be sparse, but the shape is {}", shape());
  const Tensor host = to(Device::cpu()).dense();
  Indices columns;
  Indices offsets = {0};
  const Tensor values = dispatch(dtype(), [&]<class T>() {
    std::vector<T> stored;
    const T* element = host.data<const T>();
    for (int64_t row = 0; row < shape()[0]; ++row) {
      for (int64_t column = 0; column < shape()[1]; ++column, ++element) {
        if (!convert<bool>(*element)) continue;
        stored.push_back(*element);
        columns.push_back(column);
      }
      offsets.push_back(std::ssize(columns));
    }
    return from({std::ssize(stored)}, stored);
  });
  return unchecked_sparse(shape(), {values.to(device()), vector_of(columns, device()), vector_of(offsets, device())});
}

}  // namespace weft
