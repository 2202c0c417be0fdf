#include "weft/serialization/arrays/dlpack.h"

#include <dlpack/dlpack.h>

#include <memory>
#include <optional>

#include "weft/tensor/text.h"

namespace weft {
namespace {

DLDataTypeCode code_of(DType dtype) {
  if (dtype == boolean) return kDLBool;
  if (dtype == bf16) return kDLBfloat;
  if (is_floating(dtype)) return kDLFloat;
  return dtype <= i64 ? kDLInt : kDLUInt;
}

DLDataType data_type_of(DType dtype) {
  return {static_cast<uint8_t>(code_of(dtype)), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_for(DLDataType type) {
  for (auto number = static_cast<uint8_t>(boolean); number <= static_cast<uint8_t>(f64); ++number) {
    const DLDataType known = data_type_of(static_cast<DType>(number));
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return static_cast<DType>(number);
  }
  fail("Weft has no dtype for DLPack's code {} with {} bits and {} lanes", type.code, type.bits, type.lanes);
}

Device device_for(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  fail("Weft has no device for DLPack's device type {}", static_cast<int>(device.device_type));
}

template <class Managed>
std::shared_ptr<const Managed> owning(Managed* managed) {
  if (managed == nullptr) fail("expected a DLPack tensor, but got a null pointer");
  return {managed, [](Managed* released) {
            if (released->deleter != nullptr) released->deleter(released);
          }};
}

Tensor view_of(const DLTensor& tensor, bool read_only, const std::shared_ptr<const void>& owner) {
  if (tensor.ndim < 0 || tensor.ndim > static_cast<int>(max_rank)) {
    fail("expected a DLPack tensor of rank 0 to {}, but got {}", max_rank, tensor.ndim);
  }
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const Strides strides =
      tensor.strides == nullptr ? dense_strides(shape) : Strides(tensor.strides, tensor.strides + tensor.ndim);
  return Tensor::wrap(static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
                      {dtype_for(tensor.dtype), shape, strides}, device_for(tensor.device), read_only, owner);
}

struct Loan {
  Tensor tensor;
  Layout layout;  // DLPack's pointers to the shape and the strides are not const.
  std::optional<DLManagedTensorVersioned> managed;
};

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* const data = const_cast<std::byte*>(tensor.bytes());
  auto* const loan = new Loan{tensor, tensor.layout()};
  loan->managed = DLManagedTensorVersioned{
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = loan,
      .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Loan*>(self->manager_ctx); },
      .flags = tensor.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
      .dl_tensor = {.data = data,
                    .device = {tensor.device().is_cpu() ? kDLCPU : kDLCUDA, tensor.device().index},
                    .ndim = static_cast<int32_t>(tensor.rank()),
                    .dtype = data_type_of(tensor.dtype()),
                    .shape = loan->layout.shape.data(),
                    .strides = loan->layout.strides.data()}};
  return &*loan->managed;
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  const auto owner = owning(managed);
  if (owner->version.major != DLPACK_MAJOR_VERSION) {
    fail("expected DLPack of version {}, but got {}", DLPACK_MAJOR_VERSION, owner->version.major);
  }
  return view_of(owner->dl_tensor, (owner->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0, owner);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const auto owner = owning(managed);
  return view_of(owner->dl_tensor, false, owner);
}

}  // namespace weft
