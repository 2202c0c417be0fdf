#pragma once

// Internal: sums across a Team that go on while its processes compute.

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "weft/tensor/error.h"
#include "weft/training/team.h"

namespace weft {

// The other processes may never hear of it, so the one that meets it must not wait for them.
class BrokenExchange : public Error {
 public:
  using Error::Error;
};

// All processes must ask for the same sums in the same order. Each is in place, of a dense tensor of float32 or float64
// on the Exchange's device, and follows the work queued there so far.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Nothing else may use `numbers`, or the Team, until `finish`.
  virtual void start(const Tensor& numbers) = 0;
  // Sums `last` too. Work queued on the device from now on finds all the sums done. An error of the device comes
  // only once this process has taken part in every sum.
  virtual void finish(std::span<const Tensor> last) = 0;
  // For before the host waits for the device: a sum that can never end is a BrokenExchange here, and a hang there.
  virtual void check() {}
};

// By NCCL if every process has it and a GPU of its own, and otherwise by MPI, through host memory. All must call this.
std::unique_ptr<Exchange> make_exchange(const Team& team, Device device);

// All must call this. If any has an error of its own, all throw that of the lowest rank.
void throw_first_error(const Team& team, const std::optional<std::string>& own);

}  // namespace weft
