#include "weft/runtime/launch_queue.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>

#include "weft/graph/cost.h"
#include "weft/runtime/timeline.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

// Bounds the memory of a long scan.
constexpr size_t max_queued_launches = 8192;
// On the CPU, whose threads stay together for one list of launches. A GPU needs them all, to replay them as a graph.
constexpr size_t launches_between_stops = 16;

double bytes_touched(const std::vector<Layout>& layouts) {
  double total = 0;
  for (const Layout& layout : layouts) {
    auto bytes = static_cast<double>(size_of(layout.dtype));
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.strides[axis] != 0) bytes *= static_cast<double>(layout.shape[axis]);
    }
    total += bytes;
  }
  return total;
}

}  // namespace

LaunchQueue::LaunchQueue(Device device, const ContextOptions& options)
    : device_(device),
      options_(options),
      driver_(driver_of(device)),
      context_(backend_of(device).make_context(options)) {}

void LaunchQueue::add(const BoundStep& step, const Bindings& bindings, std::span<const Address> addresses,
                      std::byte* scratch) {
  for (const Address& address : addresses) addresses_.push_back(address.device);
  launches_.push_back({step.kernel.get(), step.step->node.get(), {.scratch = scratch}});
  if (is_profiling_ || Timeline::current() != nullptr) time(step, bindings);
  if (launches_.size() == max_queued_launches) flush();
}

void LaunchQueue::flush() {
  std::byte* const* address = addresses_.data();
  for (Launch& launch : launches_) {
    launch.arguments.inputs = address;
    launch.arguments.outputs = address += launch.node->inputs.size();
    address += launch.node->types.size();
  }
  const size_t most = stop_.stop_possible() && device_.is_cpu() ? launches_between_stops : launches_.size();
  for (std::span<const Launch> rest = launches_;;) {
    heed_stop();
    if (rest.empty()) break;
    const size_t count = std::min(most, rest.size());
    context_->run(rest.first(count));
    rest = rest.subspan(count);
  }
  clear();
}

void LaunchQueue::commit() {
  if (stop_.stop_possible() && device_.is_cpu()) flush();
  heed_stop();
  stop_ = {};
}

void LaunchQueue::clear() {
  launches_.clear();
  addresses_.clear();
  kept_.clear();
}

LaunchQueue& LaunchQueue::lane(size_t index) {
  while (lanes_.size() <= index) lanes_.push_back(std::make_unique<LaunchQueue>(device_, ContextOptions{.threads = 1}));
  return *lanes_[index];
}

void LaunchQueue::run_lanes(size_t count, const std::function<void(size_t lane)>& fill) {
  flush();
  for (size_t index = 0; index < count; ++index) {
    lane(index).stop_on(stop_);
    lane(index).set_profiling(is_profiling_);
  }
  std::vector<std::exception_ptr> errors(count);
  context_->run_side_by_side(count, [&](size_t index) {
    try {
      fill(index);
      lanes_[index]->flush();
    } catch (...) {
      lanes_[index]->clear();
      errors[index] = std::current_exception();
    }
    lanes_[index]->stop_on({});  // A later run may flush it before it comes here.
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  for (size_t index = 0; is_profiling_ && index < count; ++index) add_profile_of(*lanes_[index], count);
}

void LaunchQueue::add_profile_of(const LaunchQueue& lane, size_t lanes) {
  for (const auto& [step, own_row] : lane.profile_rows_) {
    const KernelProfile& cost = lane.profile_[own_row];
    const auto [row, is_new] = profile_rows_.emplace(step, profile_.size());
    if (is_new) profile_.push_back({cost.kernel, cost.node});
    KernelProfile& entry = profile_[row->second];
    entry.calls += cost.calls;
    entry.seconds += cost.seconds / static_cast<double>(lanes);  // They ran at once.
    entry.flops += cost.flops;
    entry.bytes += cost.bytes;
  }
}

void LaunchQueue::read(void* target, const Address& source, size_t bytes) {
  if (source.host != nullptr) {
    std::memcpy(target, source.host, bytes);
    return;
  }
  flush();
  driver_.copy(static_cast<std::byte*>(target), Device::cpu(), source.device, device_, bytes);
}

void LaunchQueue::set_profiling(bool on) {
  is_profiling_ = on;
  if (!on) return;
  profile_.clear();
  profile_rows_.clear();
}

void LaunchQueue::wait() const {
  if (const auto event = driver_.record()) event->wait();
}

void LaunchQueue::time(const BoundStep& step, const Bindings& bindings) {
  wait();
  const auto start = std::chrono::steady_clock::now();
  flush();
  wait();
  const auto end = std::chrono::steady_clock::now();

  const Node& node = *step.step->node;
  const auto [row, is_new] = profile_rows_.emplace(step.step, profile_.size());
  if (is_new) profile_.push_back({step.kernel->name(), text("{} {}", node.types[0], describe(node))});
  KernelProfile& entry = profile_[row->second];
  const double seconds = std::chrono::duration<double>(end - start).count();
  const double flops = flops_of(node, bindings);
  const double bytes = bytes_touched(step.inputs) + bytes_touched(step.outputs);
  ++entry.calls;
  entry.seconds += seconds;
  entry.flops += flops;
  entry.bytes += bytes;
  if (Timeline* timeline = Timeline::current()) {
    timeline->add_kernel(start, end, [&] { return KernelProfile{entry.kernel, entry.node, 1, seconds, flops, bytes}; });
  }
}

}  // namespace weft
