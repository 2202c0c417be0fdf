// The paths of CTC, as in kernels/reference/alignment.cpp. A block takes a sequence, and its threads share the states.
// Needs T.

#include "offsets.cuh"

struct Ctc {
  const T* log_probabilities;  // [frames, classes]
  const int64* labels;
  double* rows;  // Each sequence has `row_count` of them, with an element for each of its states.
  Offsets frame_offsets;
  Offsets label_offsets;
  int64 row_count;
  int64 classes;
  int64 blank;
  IndexCheck label_check;
  IndexCheck blank_check;

  DEVICE void verify() const {
    frame_offsets.verify();
    label_offsets.verify();
    for_each_index<int64>(label_offsets.tokens, [&](int64 i) {
      if (label_check(labels[i], classes) && labels[i] == blank) report(blank_check, blank);
    });
  }
};

DEVICE double impossible() { return -infinity(); }

DEVICE double log_sum(double a, double b, double c = impossible()) {
  const double peak = scalar::maximum(a, scalar::maximum(b, c));
  return peak == impossible() ? peak : peak + log(exp(a - peak) + exp(b - peak) + exp(c - peak));
}

// Odd states are the labels, and even ones the blanks.
struct Lattice {
  const Ctc& ctc;
  Tokens frames = ctc.frame_offsets.of(blockIdx.x);
  Tokens labels = ctc.label_offsets.of(blockIdx.x);
  int64 states = 2 * labels.count + 1;

  DEVICE double* row(int64 index) const {
    return ctc.rows + (2 * labels.begin + blockIdx.x) * ctc.row_count + index * states;
  }
  DEVICE int64 class_of(int64 state) const {
    return state % 2 == 1 ? clamped(ctc.labels[labels.begin + state / 2], 0, ctc.classes - 1) : ctc.blank;
  }
  DEVICE int64 offset_of(int64 frame, int64 state) const {
    return (frames.begin + frame) * ctc.classes + class_of(state);
  }
  DEVICE double emission(int64 frame, int64 state) const { return ctc.log_probabilities[offset_of(frame, state)]; }
  DEVICE bool can_skip_to(int64 state) const {
    return state >= 2 && state < states && class_of(state) != class_of(state - 2);
  }

  // The whole block must call this, and sees all that the visits wrote once it returns.
  template <class Visit>
  DEVICE void for_each_state(const Visit& visit) const {
    for (int64 state = threadIdx.x; state < states; state += block_size) visit(state);
    __syncthreads();
  }

  DEVICE void start(double* first) const {
    for_each_state([&](int64 state) { first[state] = state == 0 ? 0 : impossible(); });
  }

  DEVICE void advance(int64 frame, const double* before, double* after) const {
    for_each_state([&](int64 state) {
      after[state] = emission(frame, state) + log_sum(before[state], state >= 1 ? before[state - 1] : impossible(),
                                                      can_skip_to(state) ? before[state - 2] : impossible());
    });
  }

  DEVICE double total(const double* last) const {
    return log_sum(last[states - 1], states > 1 ? last[states - 2] : impossible());
  }
};
