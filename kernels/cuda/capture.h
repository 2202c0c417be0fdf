#pragma once

// Internal: capturing launches as a CUDA graph in which those that share no memory may run side by side.

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "weft/kernels/cuda/gpu.h"
#include "weft/tensor/tensor.h"

namespace weft::cuda {

// The bytes [begin, end): addresses, or offsets from a first element.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  Extent at(const void* address) const {
    const auto base = static_cast<int64_t>(device_address(address));
    return {base + begin, base + end};
  }
};

Extent extent_of(const Layout& layout);

struct Footprint {
  std::vector<Extent> reads;
  std::vector<Extent> writes;
};

struct CapturedGraph {
  Owned<CUgraphExec, cuGraphExecDestroy> executable;
  std::vector<std::shared_ptr<std::byte>> memory;  // That only the graph uses.

  void launch(CUstream stream) const { check(cuGraphLaunch(executable.get(), stream), "launch a graph"); }
};

// It records in a stream of its own, so that other threads may go on copying and allocating.
class Capture {
 public:
  explicit Capture(Gpu& gpu);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  // Records what `launch` queues, after each earlier launch whose footprint conflicts with this one.
  void add(Footprint footprint, const std::function<void(CUstream)>& launch);
  void keep(const std::shared_ptr<std::byte>& memory);
  std::unique_ptr<CapturedGraph> finish();

 private:
  // Launches are compared within a group, and each group follows the whole of the last: the cost stays linear.
  static constexpr size_t group_size = 256;
  using Members = std::bitset<group_size>;

  struct Recorded {
    Footprint footprint;
    Members ancestors;  // With itself.
    std::vector<CUgraphNode> last_nodes;
  };

  // The last nodes of the fewest launches that imply all those `is_needed`. It sets `implied` to all that they imply.
  std::vector<CUgraphNode> frontier(const std::function<bool(const Recorded&)>& is_needed, Members& implied) const;

  CUstream stream_;
  bool is_open_ = true;
  std::vector<Recorded> group_;
  std::vector<CUgraphNode> previous_group_;
  std::vector<std::shared_ptr<std::byte>> memory_;
};

// A plan gives all its kernels one scratch buffer, which would chain them. In a graph they take turns among a few.
class ScratchLanes {
 public:
  explicit ScratchLanes(Gpu& gpu) : gpu_(gpu) {}

  std::byte* next(std::byte* shared_scratch, size_t bytes, Capture& capture);

 private:
  struct Lane {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

  Gpu& gpu_;
  std::array<Lane, 4> lanes_;
  size_t turn_ = 0;
};

}  // namespace weft::cuda
