// The rows of a step are independent, so there are two ways to use several threads. Each kernel may share its work,
// which moves values between cores several times in a step. Or each thread takes a lane, some adjacent sequences,
// through all their steps alone, which has each read all the weights.

#include "weft/runtime/scan.h"

#include <algorithm>
#include <numeric>

#include "weft/graph/control_primitives.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

// Of the weights, and of the values in a step. With more, kernels are long enough to share.
constexpr size_t max_lane_bytes = size_t{4} << 20;
// Reading the weights costs a step about as much as so many more rows.
constexpr double step_cost = 2;
// The slowest lane against a perfect share, past which sharing each kernel is as fast.
constexpr double max_lane_excess = 1.25;
constexpr size_t least_lane_tokens = 32;

// The frames of the lanes follow these.
enum Body : uint8_t { initial_copy, whole_step, first_lane };

using Lengths = std::vector<int64_t>;  // Of each row, so falling. Nothing is kept for a step: there can be any number.
using Edges = std::vector<size_t>;     // The first row of each lane, then the end of the last.

Lengths lengths_of(const ControlCall& call) {
  const Node& node = *call.step.step->node;
  std::vector<int64_t> offsets(static_cast<size_t>(call.step.inputs[0].shape[0]));
  call.queue.read(offsets.data(), call.arguments[0], offsets.size() * sizeof(int64_t));
  const int64_t tokens = call.bindings.evaluate(node.attributes.dims()[0]);
  if (offsets.front() != 0 || offsets.back() != tokens || !std::ranges::is_sorted(offsets)) {
    fail("{}: its offsets do not rise from 0 to {}", describe(node), tokens);
  }
  std::adjacent_difference(offsets.begin(), offsets.end(), offsets.begin());
  std::ranges::sort(offsets, std::greater());
  offsets.pop_back();  // The first offset, which is no length.
  return offsets;
}

size_t row_bytes(const Layout& layout) {
  return static_cast<size_t>(element_count(Shape(layout.shape.begin() + 1, layout.shape.end()))) *
         size_of(layout.dtype);
}

size_t weight_bytes(const BoundStep& scan) {
  size_t bytes = 0;
  for (const Layout& captured : ScanParts<Layout>(*scan.step->node, std::span(scan.inputs).subspan(1)).captured) {
    bytes += static_cast<size_t>(element_count(captured.shape)) * size_of(captured.dtype);
  }
  return bytes;
}

// A user's kernel is called by one thread at a time, and a loop counts its turns on the caller's thread.
bool has_only_plain_kernels(const Plan& body) {
  const auto is_plain = [](const Step& step) { return step.node->op->custom == nullptr && step.bodies.empty(); };
  return body.segments.size() == 2 && std::ranges::all_of(body.segments[1].steps, is_plain);
}

// Says whether the scan suits lanes. If so, each frame gets room for all rows, so that no smaller batch allocates.
bool prepare_lanes(const ControlCall& call, const Lengths& lengths) {
  const size_t lanes = call.queue.max_lanes();
  const Plan& body = call.step.step->bodies[whole_step];
  const auto tokens = static_cast<size_t>(std::reduce(lengths.begin(), lengths.end()));
  if (lanes < 2 || lengths.size() < 2 * lanes || tokens < lanes * least_lane_tokens) return false;
  if (weight_bytes(call.step) > max_lane_bytes || !has_only_plain_kernels(body)) return false;
  Bindings bindings = call.bindings;
  bindings.set(std::string(scan_rows), std::ssize(lengths));
  const size_t bytes = call.bodies[whole_step].arena_bytes(bindings);
  if (bytes > max_lane_bytes) return false;
  for (size_t lane = call.bodies.size() - first_lane; lane < lanes; ++lane) {
    call.bodies.emplace_back(body, call.queue.lane(lane));
  }
  for (Frame& frame : std::span(call.bodies).subspan(whole_step)) frame.reserve_arena(bytes);
  return true;
}

// As few lanes as cost at most `limit` each, counted in rows of a step.
Edges lanes_within(const Lengths& lengths, double limit) {
  Edges edges;
  double cost = 0;
  for (size_t row = 0; row < lengths.size(); ++row) {
    const auto length = static_cast<double>(lengths[row]);
    cost += length;
    if (row != 0 && cost <= limit) continue;
    edges.push_back(row);
    cost = (1 + step_cost) * length;
  }
  edges.push_back(lengths.size());
  return edges;
}

// Lanes of about equal cost, at most one for each thread. None if they would not pay.
Edges even_lanes(const Lengths& lengths, size_t threads) {
  const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  const auto longest = static_cast<double>(lengths.front());
  const auto is_enough = [&](double limit) {
    return (1 + step_cost) * longest <= limit && lanes_within(lengths, limit).size() <= threads + 1;
  };
  double low = (static_cast<double>(tokens) + step_cost * longest) / static_cast<double>(threads);
  double high = max_lane_excess * low;
  if (!is_enough(high)) return {};
  for (int halving = 0; halving < 6; ++halving) {
    const double middle = (low + high) / 2;
    (is_enough(middle) ? high : low) = middle;
  }
  return lanes_within(lengths, high);
}

// Queues all steps of the rows from `begin` to `end`.
void run_rows(const ControlCall& call, const Lengths& lengths, size_t begin, size_t end, Frame& body,
              const LaunchQueue& queue) {
  const Node& node = *call.step.step->node;
  const ScanParts<Address> given(node, call.arguments.first(node.inputs.size()).subspan(1));
  const auto results = call.arguments.subspan(node.inputs.size());
  const auto stacked = results.subspan(given.states.size());

  std::vector<Address> inputs(given.sequences.size());
  for (size_t i = 0; i < given.states.size(); ++i) {
    inputs.push_back({results[i].device + begin * row_bytes(call.step.outputs[i])});
  }
  inputs.insert(inputs.end(), given.captured.begin(), given.captured.end());
  std::vector<Address> outputs(stacked.size());
  std::vector<size_t> input_rows(given.sequences.size());
  std::vector<size_t> output_rows(stacked.size());
  for (size_t i = 0; i < input_rows.size(); ++i) input_rows[i] = row_bytes(call.step.inputs[1 + i]);
  for (size_t i = 0; i < output_rows.size(); ++i)
    output_rows[i] = row_bytes(call.step.outputs[given.states.size() + i]);

  const std::string rows(scan_rows);
  const bool is_reversed = node.attributes.integer("reverse") != 0;
  const int64_t steps = begin < end ? lengths[begin] : 0;
  size_t edge = 0;  // The token between the steps that are done and those to come.
  for (const int64_t length : lengths) edge += static_cast<size_t>(is_reversed ? std::min(length, steps) : 0);
  Bindings bindings = call.bindings;
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = is_reversed ? steps - 1 - done : done;
    const auto live = static_cast<size_t>(std::ranges::lower_bound(lengths, step, std::greater()) - lengths.begin());
    const size_t first = (is_reversed ? edge - live : edge) + begin;
    edge = is_reversed ? edge - live : edge + live;
    for (size_t i = 0; i < input_rows.size(); ++i) inputs[i] = {given.sequences[i].device + first * input_rows[i]};
    for (size_t i = 0; i < output_rows.size(); ++i) outputs[i] = {stacked[i].device + first * output_rows[i]};
    bindings.set(rows, static_cast<int64_t>(std::min(live, end) - begin));
    queue.heed_stop();
    body.run(bindings, inputs, outputs);
  }
}

}  // namespace

void run_scan(const ControlCall& call) {
  const Step& scan = *call.step.step;
  const size_t input_count = scan.node->inputs.size();
  const auto initial = ScanParts<Address>(*scan.node, call.arguments.first(input_count).subspan(1)).states;
  const Lengths lengths = lengths_of(call);
  Bindings bindings = call.bindings;
  call.bodies[initial_copy].run(bindings, initial, call.arguments.subspan(input_count, initial.size()));

  const Edges edges = prepare_lanes(call, lengths) ? even_lanes(lengths, call.queue.max_lanes()) : Edges();
  if (edges.empty()) return run_rows(call, lengths, 0, lengths.size(), call.bodies[whole_step], call.queue);
  call.queue.run_lanes(edges.size() - 1, [&](size_t lane) {
    run_rows(call, lengths, edges[lane], edges[lane + 1], call.bodies[first_lane + lane], call.queue.lane(lane));
  });
}

}  // namespace weft
