#include "weft/kernels/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace weft::cuda {
namespace {

constexpr size_t ring_bytes = size_t{32} << 20;
constexpr size_t piece_bytes = size_t{1} << 20;  // One piece travels while the host copies the next.
constexpr size_t granule = 4096;                 // Also bounds the count of events.

}  // namespace

Staging::Staging(Gpu& /*gpu*/) : ring_(allocate_pinned(ring_bytes)) {}

void Staging::upload(std::byte* target, const std::byte* source, size_t bytes, CUstream stream) {
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < bytes; done += piece_bytes) {
    const size_t count = std::min(piece_bytes, bytes - done);
    const size_t position = reserve((count + granule - 1) / granule * granule);
    std::byte* staged = ring_ + position % ring_bytes;
    std::memcpy(staged, source + done, count);
    check(cuMemcpyHtoDAsync(device_address(target + done), staged, count, stream), "copy to the GPU");
    in_flight_.push_back({position, record_event(stream)});
  }
}

size_t Staging::reserve(size_t bytes) {
  const size_t room = ring_bytes - end_ % ring_bytes;
  const size_t position = bytes <= room ? end_ : end_ + room;
  end_ = position + bytes;
  for (; !in_flight_.empty() && in_flight_.front().position + ring_bytes < end_; in_flight_.pop_front()) {
    check(cuEventSynchronize(in_flight_.front().sent.get()), "copy to the GPU");
  }
  return position;
}

}  // namespace weft::cuda
