// The host knows no sequence's length, so it cannot size whole lattices. The way forward keeps one row for each
// `interval` frames, and the way back computes the rows between them again. Takes `2 * interval + 4` rows, where no
// sequence has more frames than `interval` squared. Needs T.

#include "lattice.cuh"

struct Parameters {
  Ctc ctc;
  T* result;  // Starts as zeros.
  const T* seeds;
  int64 interval;
};

struct Gradient : Lattice {
  const Parameters& p;

  // The ways to finish after a frame.
  DEVICE double* remaining(int64 frame) const { return row(frame % 2); }
  // For a label's state, the next state of that class, and before it whether it is the first of that class.
  DEVICE int64* links() const { return reinterpret_cast<int64*>(row(2)); }
  DEVICE double* reached(int64 frame) const { return row(3 + frame % p.interval); }
  DEVICE double* checkpoint(int64 index) const { return row(3 + p.interval + index); }

  DEVICE void link_equal_labels() const {
    for_each_state([&](int64 state) {
      if (state % 2 == 0) return;
      int64 next = state + 2;
      while (next < states && class_of(next) != class_of(state)) next += 2;
      int64 previous = state - 2;
      while (previous > 0 && class_of(previous) != class_of(state)) previous -= 2;
      links()[state] = next;
      links()[state - 1] = previous < 0;
    });
  }

  // Fills `reached` for the frames that follow a checkpoint, and gives their end.
  DEVICE int64 advance_from(int64 index) const {
    const int64 begin = index * p.interval;
    const int64 end = scalar::minimum(begin + p.interval, frames.count);
    for (int64 frame = begin; frame < end; ++frame) {
      advance(frame, frame == begin ? checkpoint(index) : reached(frame - 1), reached(frame));
    }
    return end;
  }

  DEVICE void retreat(int64 frame) const {
    const auto onward = [&](int64 state) { return remaining(frame + 1)[state] + emission(frame + 1, state); };
    for_each_state([&](int64 state) {
      if (frame + 1 == frames.count) {
        remaining(frame)[state] = state >= states - 2 ? 0 : impossible();
      } else {
        remaining(frame)[state] = log_sum(onward(state), state + 1 < states ? onward(state + 1) : impossible(),
                                          can_skip_to(state + 2) ? onward(state + 2) : impossible());
      }
    });
  }

  // Each class has one owner, which sums in a fixed order.
  DEVICE void write(int64 frame, double total) const {
    const auto share = [&](int64 state) { return exp(reached(frame)[state] + remaining(frame)[state] - total); };
    const auto store = [&](int64 state, double sum) {
      if (total != impossible()) p.result[offset_of(frame, state)] = T(-p.seeds[blockIdx.x] * sum);
    };
    double blanks = 0;
    for_each_state([&](int64 state) {
      if (state % 2 == 0) {
        blanks += share(state);
      } else if (links()[state - 1] != 0) {
        double sum = 0;
        // Wrong offsets let blocks write over each other's links.
        for (int64 same = state; same < states; same = clamped(links()[same], same + 1, states)) sum += share(same);
        store(state, sum);
      }
    });
    blanks = team_reduce<reducer::add>(blanks, block_size);
    if (threadIdx.x == 0) store(0, blanks);
  }
};

DEVICE void run(const Parameters& p) {
  p.ctc.verify();
  const Gradient lattice{{p.ctc}, p};
  const int64 intervals = (lattice.frames.count + p.interval - 1) / p.interval;
  lattice.link_equal_labels();
  lattice.start(lattice.checkpoint(0));
  for (int64 i = 0; i < intervals; ++i) {
    const double* last = lattice.reached(lattice.advance_from(i) - 1);
    lattice.for_each_state([&](int64 state) { lattice.checkpoint(i + 1)[state] = last[state]; });
  }
  const double total = lattice.total(lattice.checkpoint(intervals));
  for (int64 i = intervals; i-- > 0;) {
    for (int64 frame = lattice.advance_from(i); frame-- > i * p.interval;) {
      lattice.retreat(frame);
      lattice.write(frame, total);
    }
  }
}
