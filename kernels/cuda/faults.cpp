#include "weft/kernels/cuda/faults.h"

#include <atomic>

#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

constexpr size_t records_per_block = 128;
constexpr size_t most_faults_kept = 256;

}  // namespace

Faults::Faults(Gpu& gpu) : gpu_(gpu), device_record_(gpu.allocate(sizeof(Record))) {
  clear(device_record_.get(), sizeof(Record), gpu.stream());
}

std::string Faults::index_outside(int64_t index, int64_t limit) {
  return text("index {} is outside [0, {})", index, limit);
}

Words Faults::check_for(const std::string& subject, const Wording& wording) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] =
      subject_numbers_.try_emplace(subject + wording(0, 0), static_cast<int64_t>(subjects_.size()) + 1);
  if (is_new) subjects_.emplace_back(subject, wording);
  return {device_record_.get(), entry->second};
}

void Faults::collect() {
  const std::lock_guard lock(mutex_);
  read_arrived_reports();
  if (free_records_.empty()) {
    auto* block = reinterpret_cast<Record*>(allocate_pinned(records_per_block * sizeof(Record)));
    for (size_t i = 0; i < records_per_block; ++i) free_records_.push_back(block + i);
  }
  volatile Record* record = free_records_.back();
  record->subject = 0;
  record->has_arrived = 0;
  if (!mover_) mover_.emplace(gpu_, Source("move_fault"));
  mover_->launch({.threads = 1}, {device_record_.get(), const_cast<Record*>(record)}, gpu_.stream());
  free_records_.pop_back();
  reports_.push_back({{std::this_thread::get_id(), epoch_}, record});
}

Faults::Mark Faults::mark() {
  const std::lock_guard lock(mutex_);
  return {std::this_thread::get_id(), epoch_++};
}

std::optional<std::string> Faults::find(const Mark& mark) {
  const std::lock_guard lock(mutex_);
  read_arrived_reports();
  std::optional<std::string> first;
  for (Fault& fault : faults_) {
    if (fault.mark.thread != mark.thread || fault.mark.epoch > mark.epoch) continue;
    if (!first && (!fault.is_told || fault.mark.epoch == mark.epoch)) first = fault.message;
    fault.is_told = true;
  }
  return first;
}

void Faults::read_arrived_reports() {
  for (; !reports_.empty() && reports_.front().record->has_arrived != 0; reports_.pop_front()) {
    std::atomic_thread_fence(std::memory_order_acquire);
    const auto [mark, record] = reports_.front();
    free_records_.push_back(record);
    if (record->subject == 0) continue;
    const auto& [subject, wording] = subjects_.at(static_cast<size_t>(record->subject - 1));
    faults_.push_back({mark, text("{}: {}", subject, wording(int64_t{record->index}, int64_t{record->limit}))});
    if (faults_.size() > most_faults_kept) faults_.pop_front();
  }
}

}  // namespace weft::cuda
