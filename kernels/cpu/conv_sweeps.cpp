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
  int64_t first = 0;  // How many positions of the same stride come before these.
};

using AxisPhases = std::vector<std::vector<Phase>>;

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

// Which of its places the position `index` of a phase has inside an axis of x.
Range places_inside(const Phase& phase, size_t index, int64_t size) {
  const auto before = [&](int64_t position) {
    return std::ranges::lower_bound(phase.shifts, position - phase.sources[index]) - phase.shifts.begin();
  };
  const Range places = {before(0), before(size)};
  return places.size() == 0 ? Range() : places;
}

// Calls `body(positions, places)` for each run of positions that have the same places inside.
template <class Body>
void for_runs(const Phase& phase, int64_t size, const Body& body) {
  for (size_t begin = 0, end = 0; begin < phase.sources.size(); begin = end) {
    const Range places = places_inside(phase, begin, size);
    while (end < phase.sources.size() && places_inside(phase, end, size) == places) ++end;
    body(Range{static_cast<int64_t>(begin), static_cast<int64_t>(end)}, places);
  }
}

// Whether leaving the padding out saves enough products, for the shorter sweeps that it makes.
bool is_worth_trimming(const AxisPhases& phases, const Shape& x, int64_t batch) {
  constexpr double max_stretches = 1 << 14;  // A long window would have a list of its own for each position.
  double stretches = 1;
  double kept = 1;
  auto sweep_pixels = static_cast<double>(batch);
  for (size_t axis = 0; axis < phases.size(); ++axis) {
    int64_t inside = 0;
    int64_t all = 0;
    int64_t positions = 0;
    int64_t runs = 0;
    int64_t listed = 0;
    for (const Phase& phase : phases[axis]) {
      for_runs(phase, x[1 + axis], [&](Range run, Range places) {
        inside += run.size() * places.size();
        all += run.size() * std::ssize(phase.places);
        positions += run.size();
        listed += std::max<int64_t>(places.size(), 1);
        ++runs;
      });
    }
    stretches *= static_cast<double>(listed);
    kept *= static_cast<double>(inside) / static_cast<double>(std::max<int64_t>(all, 1));
    sweep_pixels *= static_cast<double>(positions) / static_cast<double>(runs);
  }
  // Each sweep costs about a strip more than its pixels, and the estimate is too rough to act on less than a fifth.
  return stretches <= max_stretches && kept * (1 + wide_strip_rows / sweep_pixels) < 0.8;
}

std::vector<Phase> without_padding(const std::vector<Phase>& phases, int64_t size) {
  const auto part = [](const Offsets& all, Range own) {
    return Offsets(all.begin() + own.begin, all.begin() + own.end);
  };
  std::vector<Phase> trimmed;
  for (const Phase& phase : phases) {
    for_runs(phase, size, [&](Range run, Range places) {
      trimmed.push_back({part(phase.targets, run), part(phase.sources, run), part(phase.places, places),
                         part(phase.shifts, places), run.begin});
    });
  }
  return trimmed;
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
    lists.reserve(phases.size());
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
  AxisPhases phases;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    phases.push_back((is_transposed ? transposed_phases : forward_phases)(window, axis, y[1 + axis]));
  }
  (is_transposed ? target_step : source_step) = window.strides[0];
  lines = std::ssize(phases[0][0].targets);
  const bool trims = is_worth_trimming(phases, x.shape, std::min(y[0], rows));
  reach = trims ? Range{0, 1} : reach_of(phases[0], false);
  Shape counts;
  Shape lowest;
  Shape highest;
  for (size_t axis = 0; axis < phases.size(); ++axis) {
    if (trims) phases[axis] = without_padding(phases[axis], x.shape[1 + axis]);
    counts.push_back(std::ssize(phases[axis]));
    const Range all = trims ? Range() : axis == 0 ? sources_of({0, lines}) : reach_of(phases[axis], true);
    lowest.push_back(all.begin);
    highest.push_back(all.end - 1);
  }

  // A band stays in the second-level cache, but is not mostly the lines that it shares with the next.
  const Strides y_strides = dense_strides(y);
  const int64_t image_pixels = std::max<int64_t>(y_strides[0] / y.back() / element_count(counts), 1);
  const auto line_bytes = static_cast<size_t>(std::max<int64_t>(x.strides[1], 1) * source_step) * size_of(x.dtype);
  band_lines = std::min(lines, std::max({static_cast<int64_t>(level2_cache_bytes() / 4 / line_bytes),
                                         ceil_div(rows * lines, image_pixels), ceil_div(reach.size(), source_step)}));
  images = std::clamp<int64_t>(rows / image_pixels, 1, y[0]);
  image.emplace(x.shape, lowest, highest, size_of(x.dtype), sources_of({0, band_lines}).size());

  std::vector<Range> phase_lines;
  for (Phase& phase : phases[0]) {
    phase_lines.push_back({phase.first, phase.first + std::ssize(phase.targets)});
    const int64_t count = std::min(phase_lines.back().size(), band_lines);
    phase.targets = progression(phase.targets[0] - phase.first * target_step, target_step, count);
    phase.sources = progression(phase.sources[0] - phase.first * source_step, source_step, count);
  }
  const auto padded_elements = static_cast<ptrdiff_t>(image->scratch_bytes() / size_of(x.dtype));
  const Offsets x_starts = progression(0, padded_elements != 0 ? padded_elements : x.strides[0], images);
  const Strides phase_strides = dense_strides(counts);
  for (int64_t index = 0; index < element_count(counts); ++index) {
    std::vector<const Phase*> own(phases.size());
    for (size_t axis = 0; axis < phases.size(); ++axis) {
      own[axis] = &phases[axis][index / phase_strides[axis] % counts[axis]];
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
