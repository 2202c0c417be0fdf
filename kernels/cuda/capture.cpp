#include "weft/kernels/cuda/capture.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::cuda {
namespace {

constexpr size_t most_lane_bytes = size_t{16} << 20;  // A kernel that needs more fills the GPU by itself.

struct CaptureStream {
  explicit CaptureStream(Gpu& /*gpu*/) {}

  CUstream stream = Gpu::make_stream();
};

bool overlap(const std::vector<Extent>& first, const std::vector<Extent>& second) {
  for (const Extent& a : first) {
    for (const Extent& b : second) {
      if (std::max(a.begin, b.begin) < std::min(a.end, b.end)) return true;
    }
  }
  return false;
}

bool conflict(const Footprint& a, const Footprint& b) {
  return overlap(a.writes, b.reads) || overlap(a.writes, b.writes) || overlap(a.reads, b.writes);
}

std::vector<CUgraphNode> last_nodes_of(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count), "capture a graph");
  return {nodes, nodes + count};
}

}  // namespace

Extent extent_of(const Layout& layout) {
  if (element_count(layout.shape) == 0) return {};
  const auto element = static_cast<int64_t>(size_of(layout.dtype));
  Extent extent{0, element};
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis] * element;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

Capture::Capture(Gpu& gpu) : stream_(gpu.part<CaptureStream>().stream) {
  check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "capture a graph");
}

Capture::~Capture() {
  CUgraph abandoned = nullptr;
  if (is_open_ && cuStreamEndCapture(stream_, &abandoned) == CUDA_SUCCESS) cuGraphDestroy(abandoned);
}

void Capture::add(Footprint footprint, const std::function<void(CUstream)>& launch) {
  Members ancestors;
  if (group_.size() == group_size) {
    previous_group_ = frontier([](const Recorded&) { return true; }, ancestors);
    group_.clear();
  }
  auto after = frontier([&](const Recorded& earlier) { return conflict(earlier.footprint, footprint); }, ancestors);
  if (after.empty()) after = previous_group_;
  check(cuStreamUpdateCaptureDependencies(stream_, after.data(), nullptr, after.size(),
                                          CU_STREAM_SET_CAPTURE_DEPENDENCIES),
        "capture a graph");
  launch(stream_);
  ancestors.set(group_.size());
  group_.push_back({std::move(footprint), ancestors, last_nodes_of(stream_)});
}

std::vector<CUgraphNode> Capture::frontier(const std::function<bool(const Recorded&)>& is_needed,
                                           Members& implied) const {
  implied.reset();
  std::vector<CUgraphNode> nodes;
  for (size_t i = group_.size(); i-- > 0;) {
    if (implied[i] || !is_needed(group_[i])) continue;
    implied |= group_[i].ancestors;
    nodes.insert(nodes.end(), group_[i].last_nodes.begin(), group_[i].last_nodes.end());
  }
  return nodes;
}

void Capture::keep(const std::shared_ptr<std::byte>& memory) {
  if (std::ranges::find(memory_, memory) == memory_.end()) memory_.push_back(memory);
}

std::unique_ptr<CapturedGraph> Capture::finish() {
  is_open_ = false;
  CUgraph recorded = nullptr;
  check(cuStreamEndCapture(stream_, &recorded), "capture a graph");
  const Owned<CUgraph, cuGraphDestroy> graph(recorded);
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiate(&executable, recorded, 0), "instantiate a graph");
  auto result = std::make_unique<CapturedGraph>();
  result->executable.reset(executable);
  result->memory = std::move(memory_);
  return result;
}

std::byte* ScratchLanes::next(std::byte* shared_scratch, size_t bytes, Capture& capture) {
  if (bytes == 0 || bytes > most_lane_bytes) return shared_scratch;
  Lane& lane = lanes_[turn_++ % lanes_.size()];
  if (lane.bytes < bytes) lane = {gpu_.allocate(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
  capture.keep(lane.memory);
  return lane.memory.get();
}

}  // namespace weft::cuda
