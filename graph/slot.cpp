#include "weft/graph/slot.h"

#include "weft/tensor/text.h"

namespace weft {

Slot::Slot(Type type, Initializer initializer, uint64_t seed)
    : type_(std::move(type)), initializer_(std::move(initializer)), seed_(seed) {}

Slot::Slot(const Tensor& value) : value_(value.is_read_only() || value.is_sparse() ? value.dense() : value.clone()) {}

bool Slot::is_initialized() const {
  const std::scoped_lock lock(mutex_);
  return value_.has_value();
}

Tensor& Slot::initialized(Device device) {
  if (value_) return *value_;
  Shape shape;
  for (const Dim& dim : type_.dims) {
    if (!dim.known()) fail("its shape {} is not settled: no operator has fixed the size {}", type_.dims, dim);
    shape.push_back(dim.value());
  }
  return value_.emplace(initializer_.make(type_.dtype, shape, seed_, device));
}

Tensor Slot::read() {
  const std::scoped_lock lock(mutex_);
  return initialized(Device::cpu()).alias(true);
}

Tensor Slot::read(Device device) {
  const std::scoped_lock lock(mutex_);
  const Tensor& value = initialized(device);
  if (value.device() == device) return value.alias(true);
  for (const Tensor& mirror : mirrors_) {
    if (mirror.device() == device) return mirror;
  }
  return mirrors_.emplace_back(value.clone(device, true));
}

Tensor Slot::write(Device device) {
  const std::scoped_lock lock(mutex_);
  Tensor& value = initialized(device);
  if (value.device() != device || value.is_read_only() || value.storage().use_count() > 1) value = value.clone(device);
  mirrors_.clear();
  ++version_;
  return value;
}

void Slot::assign(const Tensor& value) {
  const std::scoped_lock lock(mutex_);
  value_ = (value.is_sparse() ? value.dense() : value).clone(value_ ? value_->device() : value.device());
  mirrors_.clear();
  ++version_;
}

}  // namespace weft
