#pragma once

// Internal: uploads that do not make the host wait.

#include <cstddef>
#include <deque>
#include <mutex>

#include "weft/kernels/cuda/gpu.h"

namespace weft::cuda {

// A ring of pinned memory. The host waits only when the whole ring is still on its way to the device.
class Staging {
 public:
  explicit Staging(Gpu& gpu);

  // `source` is free for reuse on return.
  void upload(std::byte* target, const std::byte* source, size_t bytes, CUstream stream);

 private:
  struct Piece {
    size_t position = 0;
    OwnedEvent sent;
  };

  size_t reserve(size_t bytes);

  std::mutex mutex_;
  std::byte* ring_;
  size_t end_ = 0;  // Positions only grow, and wrap around the ring.
  std::deque<Piece> in_flight_;
};

}  // namespace weft::cuda
