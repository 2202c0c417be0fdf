#include "weft/training/shared_step.h"

#include <algorithm>
#include <span>

#include "weft/graph/node.h"
#include "weft/graph/slot.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

bool has_rows(const Value& value) { return value.data().rank() > 0; }
int64_t rows_of(const Value& value) { return value.is_sequence() ? value.sequence_count() : value.data().shape()[0]; }

Value rows_between(const Value& value, int64_t begin, int64_t end) {
  if (!value.is_sequence()) return value.data().slice(0, begin, end);
  const std::vector<int64_t> offsets = value.offsets().to_vector<int64_t>();
  const std::vector<int64_t> lengths = value.lengths();
  return Value::from_tokens(value.data().slice(0, offsets[begin], offsets[end]),
                            {lengths.begin() + begin, lengths.begin() + end});
}

}  // namespace

BatchShare share_of(const Batch& batch, int part, int parts) {
  BatchShare share = {.batch = batch, .fraction = 1.0 / parts};
  int64_t count = -1;
  for (auto& [name, value] : share.batch) {
    if (!has_rows(value)) continue;
    const int64_t rows = rows_of(value);
    if (count >= 0 && rows != count) {
      fail("a batch cannot be divided among processes: \"{}\" has {} samples, but others have {}", name, rows, count);
    }
    count = rows;
    const int64_t begin = rows * part / parts;
    const int64_t end = rows * (part + 1) / parts;
    if (rows > 0) share.fraction = static_cast<double>(end - begin) / static_cast<double>(rows);
    value = rows_between(value, begin, end);
  }
  return share;
}

SharedState::SharedState(const Team& team, Device device, const Variables& sums, const Variables& means)
    : team_(team), device_(device) {
  for (const DType dtype : {f32, f64}) {
    Variables alike = sums;
    std::erase_if(alike, [&](const Variable& state) { return state.dtype() != dtype; });
    buffers_.push_back(stage(alike, dtype, false));
  }
  buffers_.push_back(stage(means, f64, true));
}

Tensor SharedState::stage(const Variables& states, DType dtype, bool are_means) {
  int64_t total = 0;
  for (const Variable& state : states) total += element_count(state.dims()).value();
  Tensor buffer = Tensor::empty(dtype, {total});
  int64_t used = 0;
  for (const Variable& state : states) {
    const Shape shape = Bindings().evaluate(state.dims());
    entries_.push_back({state, buffer.slice(0, used, used + element_count(shape)).reshape(shape), are_means});
    used += element_count(shape);
  }
  return buffer;
}

void SharedState::before_step() const {
  if (team_.rank() == 0) return;
  for (const auto& [state, staged, is_mean] : entries_) {
    if (is_mean) continue;
    std::fill_n(staged.mutable_bytes(), staged.byte_size(), std::byte{});
    state.node().slot->write(device_).copy_from(staged);
  }
}

void SharedState::after_step(double fraction) const {
  for (const auto& [state, staged, is_mean] : entries_) {
    staged.copy_from(is_mean ? state.value().cast(f64) : state.value());
  }
  for (double& number : std::span(buffers_.back().data<double>(), buffers_.back().size())) number *= fraction;
  for (const Tensor& buffer : buffers_) team_.sum(buffer);
  for (const auto& [state, staged, is_mean] : entries_) {
    state.node().slot->write(device_).copy_from(is_mean ? staged.cast(state.dtype()) : staged);
  }
}

}  // namespace weft
