#include "weft/tensor/tensor.h"

#include <numeric>
#include <utility>

#include "weft/tensor/fill.h"
#include "weft/tensor/storage.h"
#include "weft/tensor/strided.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

size_t byte_count(DType dtype, const Shape& shape) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), size_of(dtype), &bytes)) {
    fail("the byte count of {}{} overflows 64 bits", dtype, shape);
  }
  return static_cast<size_t>(bytes);
}

void check_wrapped(const void* data, const Layout& layout) {
  if (layout.strides.size() != layout.shape.size()) {
    fail("cannot wrap memory: shape {} and strides {} differ in rank", layout.shape, layout.strides);
  }
  if (element_count(layout.shape) == 0) return;
  if (data == nullptr) fail("cannot wrap a null pointer as {}{}", layout.dtype, layout.shape);
  if (reinterpret_cast<uintptr_t>(data) % size_of(layout.dtype) != 0) {
    fail("cannot wrap memory as {}: it is not aligned to {} bytes", layout.dtype, size_of(layout.dtype));
  }
  extent_of(layout);
}

}  // namespace

Tensor::Tensor() : Tensor(std::make_shared<Storage>(Device::cpu(), nullptr), {f32, {0}, {1}}, false) {}

Tensor::Tensor(std::shared_ptr<Storage> storage, Layout layout, bool read_only)
    : storage_(std::move(storage)), layout_(std::move(layout)), read_only_(read_only) {}

Tensor Tensor::empty(DType dtype, Shape shape, Device device) {
  auto storage = std::make_shared<Storage>(device, byte_count(dtype, shape));
  Strides strides = dense_strides(shape);
  return {std::move(storage), {dtype, std::move(shape), std::move(strides)}, false};
}

Tensor filled(DType dtype, Shape shape, const Fill& fill, Device device) {
  Tensor result = Tensor::empty(dtype, std::move(shape), device);
  if (result.size() == 0) return result;
  Driver& driver = driver_of(device);
  driver.fill(result.address(), dtype, result.size(), fill);
  result.storage()->set_pending(driver.record());
  return result;
}

Tensor Tensor::full(DType dtype, Shape shape, double value, Device device) {
  return filled(dtype, std::move(shape), {.offset = value}, device);
}

Tensor Tensor::zeros(DType dtype, Shape shape, Device device) { return full(dtype, std::move(shape), 0, device); }

Tensor Tensor::wrap(const void* data, Layout layout, Device device, bool read_only,
                    const std::shared_ptr<const void>& owner) {
  check_wrapped(data, layout);
  std::shared_ptr<std::byte> memory(owner, static_cast<std::byte*>(const_cast<void*>(data)));
  return {std::make_shared<Storage>(device, std::move(memory)), std::move(layout), read_only};
}

int64_t Tensor::size() const { return std::accumulate(shape().begin(), shape().end(), int64_t{1}, std::multiplies()); }
size_t Tensor::byte_size() const { return byte_count(dtype(), shape()); }
Device Tensor::device() const { return storage_->device(); }
bool Tensor::is_dense() const { return !is_sparse() && weft::is_dense(shape(), strides()); }

std::byte* Tensor::address() const {
  expect_strided("point to the elements of");
  return storage_->address() + offset_ * static_cast<int64_t>(size_of(dtype()));
}

const std::byte* Tensor::bytes() const { return static_cast<const std::byte*>(checked_data(dtype(), false)); }
std::byte* Tensor::mutable_bytes() const { return static_cast<std::byte*>(checked_data(dtype(), true)); }

void* Tensor::checked_data(DType expected, bool writable) const {
  if (expected != dtype()) fail("cannot access a {} tensor as {}", dtype(), expected);
  if (writable && read_only_) fail("cannot write to a read-only tensor, {}{}", dtype(), shape());
  storage_->wait();
  return address();
}

void Tensor::expect_size(int64_t count) const {
  if (count != size()) fail("shape {} holds {} elements, but {} were given", shape(), size(), count);
}

double Tensor::item() const {
  if (size() != 1) fail("expected a tensor of one element, but got {}{}", dtype(), shape());
  const Tensor host = to(Device::cpu()).dense();
  return dispatch(dtype(), [&]<class T>() { return static_cast<double>(*host.data<const T>()); });
}

Tensor Tensor::alias(bool read_only) const {
  Tensor view = *this;
  view.read_only_ = read_only_ || read_only;
  return view;
}

Tensor Tensor::slice(size_t axis, int64_t begin, int64_t end) const {
  if (axis >= rank()) fail("cannot slice axis {} of shape {}", axis, shape());
  if (begin < 0 || begin > end || end > shape()[axis]) {
    fail("cannot slice [{}, {}) from axis {} of shape {}", begin, end, axis, shape());
  }
  if (is_sparse() && axis == 0) return sparse_rows(begin, end);
  expect_strided("slice the columns of");
  Tensor view = *this;
  view.layout_.shape[axis] = end - begin;
  // An empty view keeps the address, which could otherwise leave the storage.
  if (view.size() > 0) view.offset_ += begin * strides()[axis];
  return view;
}

Tensor Tensor::transpose(const std::vector<int64_t>& permutation) const {
  expect_strided("transpose");
  std::vector<int64_t> axes(rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(permutation, axes)) {
    fail("cannot transpose shape {}: {} is not a permutation of its axes", shape(), permutation);
  }
  Tensor view = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    view.layout_.shape[axis] = shape()[static_cast<size_t>(permutation[axis])];
    view.layout_.strides[axis] = strides()[static_cast<size_t>(permutation[axis])];
  }
  return view;
}

Tensor Tensor::broadcast(const Shape& shape) const {
  expect_strided("broadcast");
  element_count(shape);
  if (shape.size() < rank()) fail("cannot broadcast shape {} to {}", layout_.shape, shape);
  Tensor view = alias(true);
  view.layout_ = {dtype(), shape, Strides(shape.size(), 0)};
  for (size_t from = 0, to = shape.size() - rank(); from < rank(); ++from, ++to) {
    if (layout_.shape[from] == shape[to]) {
      view.layout_.strides[to] = strides()[from];
    } else if (layout_.shape[from] != 1) {
      fail("cannot broadcast shape {} to {}", layout_.shape, shape);
    }
  }
  return view;
}

Tensor Tensor::reshape(Shape shape) const {
  expect_strided("reshape");
  if (element_count(shape) != size()) fail("cannot reshape {} to {}: the element counts differ", layout_.shape, shape);
  if (!is_dense())
    fail("cannot reshape a view of shape {} with strides {}: call dense() first", layout_.shape, strides());
  Tensor view = *this;
  view.layout_.strides = dense_strides(shape);
  view.layout_.shape = std::move(shape);
  return view;
}

}  // namespace weft
