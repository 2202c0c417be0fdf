// CTC and edit distance.

#include "weft/kernels/reference/alignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "weft/graph/alignment_primitives.h"
#include "weft/kernels/reference/segments.h"
#include "weft/kernels/reference/table.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

constexpr double impossible = -HUGE_VAL;

double log_sum(double a, double b, double c = impossible) {
  const double peak = std::max({a, b, c});
  if (peak == impossible) return a + b + c;  // Which keeps a NaN.
  return peak + std::log(std::exp(a - peak) + std::exp(b - peak) + std::exp(c - peak));
}

// Odd states are the labels, and even ones the blanks. A row holds a logarithm for each state.
template <class T>
struct States {
  const CtcLattice<T>& lattice;
  int64_t count = 2 * std::ssize(lattice.labels) + 1;

  int64_t class_of(int64_t state) const { return state % 2 == 1 ? lattice.labels[state / 2] : lattice.blank; }
  // A path may skip the blank between two labels that differ.
  bool can_skip_to(int64_t state) const {
    return state >= 2 && state < count && class_of(state) != class_of(state - 2);
  }
  double emission(int64_t frame, int64_t state) const {
    return lattice.log_probabilities[frame * lattice.classes + class_of(state)];
  }

  // The row before the first frame: every path waits at the first blank.
  void start(double* row) const {
    std::fill_n(row, count, impossible);
    row[0] = 0;
  }

  // From the paths that reach each state before `frame` to those that do with it. The rows may be one.
  void advance(int64_t frame, const double* before, double* after) const {
    for (int64_t state = count; state-- > 0;) {
      after[state] = emission(frame, state) + log_sum(before[state], state >= 1 ? before[state - 1] : impossible,
                                                      can_skip_to(state) ? before[state - 2] : impossible);
    }
  }

  double total(const double* last) const { return log_sum(last[count - 1], count > 1 ? last[count - 2] : impossible); }

  // The ways to finish from each state of the last frame.
  void finish(double* row) const {
    for (int64_t state = 0; state < count; ++state) row[state] = state >= count - 2 ? 0 : impossible;
  }

  // From the ways to finish after `frame` to those after the frame before.
  void retreat(int64_t frame, double* row) const {
    for (int64_t state = 0; state < count; ++state) row[state] += emission(frame, state);
    for (int64_t state = 0; state < count; ++state) {
      row[state] = log_sum(row[state], state + 1 < count ? row[state + 1] : impossible,
                           can_skip_to(state + 2) ? row[state + 2] : impossible);
    }
  }
};

Labels integers_of(const Tensor& vector) { return {vector.data<const int64_t>(), static_cast<size_t>(vector.size())}; }

std::vector<SequencePair> pairs_of(const Call& call) {
  return sequence_pairs(integers_of(call.inputs[2]), call.inputs[0].shape()[0], integers_of(call.inputs[3]),
                        call.inputs[1].size());
}

// Calls `visit(sequence, its first frame, lattice)`.
template <class Visit>
void for_each_lattice(const Call& call, const Visit& visit) {
  const Tensor frames = call.inputs[0].cast(f64);
  const Labels labels = integers_of(call.inputs[1]);
  const int64_t classes = frames.shape()[1];
  const int64_t blank = call.node.attributes.integer("blank");
  check_ctc_labels(labels, classes, blank);
  int64_t sequence = 0;
  for (const auto& [own, spelled] : pairs_of(call)) {
    visit(sequence++, own.begin,
          CtcLattice<double>{frames.data<const double>() + own.begin * classes, own.count, classes,
                             spelled.of(labels.data()), blank});
  }
}

void ctc_loss(const Call& call) {
  const Tensor losses = Tensor::empty(f64, call.output().shape());
  for_each_lattice(call, [&](int64_t sequence, int64_t /*frame*/, const CtcLattice<double>& lattice) {
    std::vector<double> workspace(CtcLattice<double>::loss_workspace(std::ssize(lattice.labels)));
    losses.data<double>()[sequence] = lattice.loss(workspace.data());
  });
  call.store(losses);
}

void ctc_gradient(const Call& call) {
  const std::vector<double> seeds = call.inputs[4].cast(f64).to_vector<double>();
  const Tensor result = Tensor::empty(f64, call.output().shape());
  for_each_lattice(call, [&](int64_t sequence, int64_t frame, const CtcLattice<double>& lattice) {
    std::vector<double> workspace(CtcLattice<double>::gradient_workspace(lattice.frames, std::ssize(lattice.labels)));
    lattice.gradient(seeds[sequence], result.data<double>() + frame * lattice.classes, workspace.data());
  });
  call.store(result);
}

void edit_distances(const Call& call) {
  auto* distance = call.output().data<int64_t>();
  for (const auto& [a, b] : pairs_of(call)) {
    std::vector<int64_t> workspace(b.count + 1);
    *distance++ = edit_distance(a.of(call.inputs[0].data<const int64_t>()), b.of(call.inputs[1].data<const int64_t>()),
                                workspace.data());
  }
}

}  // namespace

std::vector<SequencePair> sequence_pairs(std::span<const int64_t> first_offsets, int64_t first_tokens,
                                         std::span<const int64_t> second_offsets, int64_t second_tokens) {
  check_offsets(first_offsets, first_tokens);
  check_offsets(second_offsets, second_tokens);
  std::vector<SequencePair> pairs(first_offsets.size() - 1);
  for (size_t i = 0; i < pairs.size(); ++i) {
    pairs[i] = {{first_offsets[i], first_offsets[i + 1] - first_offsets[i]},
                {second_offsets[i], second_offsets[i + 1] - second_offsets[i]}};
  }
  return pairs;
}

void check_ctc_labels(Labels labels, int64_t classes, int64_t blank) {
  if (blank >= classes) fail("the blank {} is outside [0, {})", blank, classes);
  for (const int64_t label : labels) {
    if (label < 0 || label >= classes) fail("label {} is outside [0, {})", label, classes);
    if (label == blank) fail("label {} is the blank, which no sequence of labels may hold", label);
  }
}

template <class T>
size_t CtcLattice<T>::loss_workspace(int64_t label_count) {
  return static_cast<size_t>(2 * label_count + 1);
}

template <class T>
size_t CtcLattice<T>::gradient_workspace(int64_t frames, int64_t label_count) {
  return static_cast<size_t>(element_count(Shape{frames + 1, 2 * label_count + 1}));
}

template <class T>
double CtcLattice<T>::loss(double* workspace) const {
  const States<T> states{*this};
  states.start(workspace);
  for (int64_t frame = 0; frame < frames; ++frame) states.advance(frame, workspace, workspace);
  return -states.total(workspace);
}

template <class T>
void CtcLattice<T>::gradient(double seed, T* result, double* workspace) const {
  const States<T> states{*this};
  const auto reached = [&](int64_t frame) { return workspace + (frame + 1) * states.count; };
  states.start(reached(-1));
  for (int64_t frame = 0; frame < frames; ++frame) states.advance(frame, reached(frame - 1), reached(frame));
  const double total = states.total(reached(frames - 1));
  std::fill_n(result, frames * classes, T{0});
  if (total == impossible) return;

  double* remaining = reached(-1);
  states.finish(remaining);
  for (int64_t frame = frames; frame-- > 0;) {
    const auto share = [&](int64_t state) { return seed * std::exp(reached(frame)[state] + remaining[state] - total); };
    T* row = result + frame * classes;
    double blanks = 0;
    for (int64_t state = 0; state < states.count; state += 2) blanks += share(state);
    for (int64_t state = 1; state < states.count; state += 2)
      row[states.class_of(state)] -= static_cast<T>(share(state));
    row[blank] = static_cast<T>(-blanks);
    states.retreat(frame, remaining);
  }
}

template struct CtcLattice<float>;
template struct CtcLattice<double>;

int64_t edit_distance(Labels a, Labels b, int64_t* workspace) {
  // The distance from the part of `a` so far to each prefix of `b`.
  const std::span row(workspace, b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int64_t token : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const int64_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (token == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

Entries alignment_entries() {
  return {{&op::ctc_loss, ctc_loss}, {&op::ctc_gradient, ctc_gradient}, {&op::edit_distance, edit_distances}};
}

}  // namespace weft::reference
