// The members of Tensor that move elements.

#include "weft/tensor/convert.h"
#include "weft/tensor/storage.h"
#include "weft/tensor/strided.h"
#include "weft/tensor/tensor.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr Device host = Device::cpu();

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) return false;
  const Extent in_a = extent_of(a.layout());
  const Extent in_b = extent_of(b.layout());
  const std::less<> before;
  return before(a.address() + in_a.begin, b.address() + in_b.end) &&
         before(b.address() + in_b.begin, a.address() + in_a.end);
}

// Unset host memory in the layout of `tensor`, gaps included.
Tensor host_mirror(const Tensor& tensor) {
  const Extent extent = extent_of(tensor.layout());
  const auto storage = std::make_shared<Storage>(host, extent.size());
  return Tensor::wrap(storage->address() - extent.begin, tensor.layout(), host, false, storage);
}

// Copies a range between tensors of one layout, of which one at least is on a GPU.
void transfer(const Tensor& target, const Tensor& source, Extent range) {
  Driver& driver = driver_of(target.device().is_cpu() ? source.device() : target.device());
  driver.copy(target.address() + range.begin, target.device(), source.address() + range.begin, source.device(),
              range.size());
}

// Reading the gaps too makes it a single transfer.
Tensor download(const Tensor& source) {
  Tensor mirror = host_mirror(source);
  transfer(mirror, source, extent_of(source.layout()));
  return mirror;
}

// The gaps belong to other views, so each block is written on its own.
void upload(const Tensor& target, const Tensor& source) {
  const Tensor mirror = host_mirror(target);
  copy_strided(mirror.address(), mirror.strides(), source.address(), source.layout());
  for_each_block(target.layout(), [&](Extent block) { transfer(target, mirror, block); });
}

void copy_disjoint(const Tensor& target, const Tensor& source) {
  const Device to = target.device();
  const Device from = source.device();
  if (to.is_cpu() && from.is_cpu()) {
    copy_strided(target.address(), target.strides(), source.address(), source.layout());
  } else if (target.is_dense() && source.is_dense() && (to.is_cpu() || from.is_cpu() || to == from)) {
    transfer(target, source, extent_of(target.layout()));
  } else if (from.is_cpu()) {
    upload(target, source);
  } else {
    copy_disjoint(target, download(source));
  }
}

}  // namespace

void Tensor::copy_from(const Tensor& source) const {
  if (source.dtype() != dtype() || source.shape() != shape()) {
    fail("cannot copy {}{} into {}{}", source.dtype(), source.shape(), dtype(), shape());
  }
  expect_strided("copy into");
  if (source.is_sparse()) return copy_from(source.dense());
  checked_data(dtype(), true);
  source.storage_->wait();
  if (size() == 0) return;
  if (!overlap(*this, source)) {
    copy_disjoint(*this, source);
  } else if (address() != source.address() || strides() != source.strides()) {
    copy_disjoint(*this, source.clone());
  }
  if (!device().is_cpu()) storage_->set_pending(driver_of(device()).record());
}

Tensor Tensor::clone(Device device, bool read_only) const {
  if (is_sparse()) {
    const auto& [values, columns, row_offsets] = *sparse_;
    return unchecked_sparse(shape(),
                            {values.clone(device, read_only), columns.clone(device), row_offsets.clone(device)});
  }
  Tensor copy = empty(dtype(), shape(), device);
  copy.copy_from(*this);
  copy.read_only_ = read_only;
  return copy;
}

Tensor Tensor::clone() const { return clone(device()); }

Tensor Tensor::dense() const {
  if (is_sparse()) return densified();
  return is_dense() ? *this : clone();
}

Tensor Tensor::to(Device device) const { return device == this->device() ? *this : clone(device); }

Tensor Tensor::cast(DType dtype) const {
  if (dtype == this->dtype()) return clone();
  if (is_sparse()) {
    return unchecked_sparse(shape(),
                            {sparse_->values.cast(dtype), sparse_->columns.clone(), sparse_->row_offsets.clone()});
  }
  const Tensor source = to(host).dense();
  const Tensor result = empty(dtype, shape());
  convert_elements(result.address(), dtype, source.bytes(), source.dtype(), static_cast<size_t>(size()));
  return result.to(device());
}

}  // namespace weft
