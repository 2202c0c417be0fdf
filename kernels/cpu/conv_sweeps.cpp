#include "weft/kernels/cpu/conv_sweeps.h"

#include <algorithm>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"

namespace weft::cpu {
namespace {

// Along one axis, output positions that all use the same places of the window. Output `targets[i]` sums, over j,
// weight `places[j]` times source `sources[i] + shifts[j]`.
struct Phase {
  Offsets targets;
  Offsets sources;
  Offsets places;
  Offsets shifts;
};

std::vector<Phase> forward_phases(const Window& window, size_t axis, int64_t outputs) {
  const int64_t size = window.sizes[axis];
  return {{progression(0, 1, outputs), progression(-window.pads_before[axis], window.strides[axis], outputs),
           progression(0, 1, size), progression(0, window.dilations[axis], size)}};
}

// A phase for each remainder of the stride, so no product with an inserted zero is computed. The weights are flipped.
std::vector<Phase> transposed_phases(const Window& window, size_t axis, int64_t outputs) {
  const int64_t stride = window.strides[axis];
  std::vector<Phase> phases;
  for (int64_t first = 0; first < std::min(stride, outputs); ++first) {
    const int64_t count = ceil_div(outputs - first, stride);
    Phase& phase = phases.emplace_back(progression(first, stride, count), progression(0, 1, count));
    for (int64_t place = 0; place < window.sizes[axis]; ++place) {
      const int64_t reach =
          first + window.pads_before[axis] - (window.sizes[axis] - 1 - place) * window.dilations[axis];
      if (reach % stride != 0) continue;
      phase.places.push_back(place);
      phase.shifts.push_back(reach / stride);
    }
  }
  return phases;
}

// Joins stretches in runs of `length`, if each run is adjacent in both the image and the weights.
void join_stretches(Sweep& sweep, size_t length, int64_t panel_width) {
  std::vector<Stretch> joined;
  for (size_t i = 0; i < sweep.stretches.size(); ++i) {
    const auto [a, b] = sweep.stretches[i];
    if (i % length == 0) joined.push_back({a, b});
    const int64_t steps = static_cast<int64_t>(i % length) * sweep.depth;
    if (a != joined.back().a + steps || b != joined.back().b + steps * panel_width) return;
  }
  sweep.stretches = std::move(joined);
  sweep.depth *= static_cast<int64_t>(length);
}

// The positions of x that the first pixels of the phases read, or with `is_whole` that all do. It includes zero.
Range reach_of(const std::vector<Phase>& phases, bool is_whole) {
  Range reach = {0, 1};
  for (const Phase& phase : phases) {
    if (phase.shifts.empty()) continue;
    reach.begin = std::min(reach.begin, phase.sources.front() + phase.shifts.front());
    reach.end =
        std::max(reach.end, (is_whole ? phase.sources.back() : phase.sources.front()) + phase.shifts.back() + 1);
  }
  return reach;
}

// `phases` has one for each axis.
Sweep sweep_of(const std::vector<const Phase*>& phases, const Strides& x_strides, const Strides& y_strides,
               const Shape& window, int64_t channels, int64_t panel_width) {
  const auto gathered = [&](Offsets Phase::* member, const Strides& strides) {
    std::vector<Offsets> lists;
    for (const Phase* phase : phases) lists.push_back(phase->*member);
    return grid_offsets(lists, strides);
  };
  Sweep sweep = {gathered(&Phase::targets, y_strides), gathered(&Phase::sources, x_strides), {}, channels};
  const Offsets shifts = gathered(&Phase::shifts, x_strides);
  const Offsets places = gathered(&Phase::places, dense_strides(window));
  for (size_t i = 0; i < shifts.size(); ++i) sweep.stretches.push_back({shifts[i], places[i] * channels * panel_width});
  join_stretches(sweep, phases.back()->places.size(), panel_width);
  sweep.line_pixels = std::ssize(sweep.targets) / std::ssize(phases[0]->targets);
  return sweep;
}

}  // namespace

ConvSweeps::ConvSweeps(const Attributes& attributes, const Layout& x, const Shape& y, int64_t panel_width,
                       int64_t rows) {
  const Window window = Window::from(attributes);
  const bool is_transposed = attributes.integer("transposed") != 0;
  std::vector<std::vector<Phase>> phases;
  Shape counts;
  Shape lowest;
  Shape highest;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    phases.push_back((is_transposed ? transposed_phases : forward_phases)(window, axis, y[1 + axis]));
    counts.push_back(std::ssize(phases.back()));
    const Range all = reach_of(phases.back(), true);
    lowest.push_back(all.begin);
    highest.push_back(all.end - 1);
  }
  (is_transposed ? target_step : source_step) = window.strides[0];
  lines = std::ssize(phases[0][0].targets);
  reach = reach_of(phases[0], false);
  highest[0] = sources_of({0, lines}).end - 1;

  // A band stays in the second-level cache, but is not mostly the lines that it shares with the next.
  const Strides y_strides = dense_strides(y);
  const int64_t image_pixels = std::max<int64_t>(y_strides[0] / y.back() / element_count(counts), 1);
  const auto line_bytes = static_cast<size_t>(std::max<int64_t>(x.strides[1], 1) * source_step) * size_of(x.dtype);
  band_lines = std::min(lines, std::max({static_cast<int64_t>(level2_cache_bytes() / 4 / line_bytes),
                                         ceil_div(rows * lines, image_pixels), ceil_div(reach.size(), source_step)}));
  images = std::clamp<int64_t>(rows / image_pixels, 1, y[0]);
  image.emplace(x.shape, lowest, highest, size_of(x.dtype), sources_of({0, band_lines}).size());

  Offsets phase_lines;
  for (Phase& phase : phases[0]) {
    phase_lines.push_back(std::ssize(phase.targets));
    phase.targets.resize(std::min(phase_lines.back(), band_lines));
    phase.sources.resize(phase.targets.size());
  }
  const auto padded_elements = static_cast<ptrdiff_t>(image->scratch_bytes() / size_of(x.dtype));
  const Offsets x_starts = progression(0, padded_elements != 0 ? padded_elements : x.strides[0], images);
  const Strides phase_strides = dense_strides(counts);
  for (int64_t index = 0; index < element_count(counts); ++index) {
    std::vector<const Phase*> own;
    for (size_t axis = 0; axis < phases.size(); ++axis) {
      own.push_back(&phases[axis][index / phase_strides[axis] % counts[axis]]);
    }
    Sweep& sweep =
        sweeps.emplace_back(sweep_of(own, image->strides(), {y_strides.begin() + 1, y_strides.end()}, window.sizes,
                                     x.shape.back() / attributes.integer("groups"), panel_width));
    sweep.lines = phase_lines[index / phase_strides[0]];
    sweep.sources = grid_offsets({x_starts, sweep.sources}, {1, 1});
    sweep.targets = grid_offsets({progression(0, y_strides[0], images), sweep.targets}, {1, 1});
  }
}

}  // namespace weft::cpu
