// Takes two rows. Needs T.

#include "lattice.cuh"

struct Parameters {
  Ctc ctc;
  T* losses;
};

DEVICE void run(const Parameters& p) {
  p.ctc.verify();
  const Lattice lattice{p.ctc};
  lattice.start(lattice.row(0));
  for (int64 frame = 0; frame < lattice.frames.count; ++frame) {
    lattice.advance(frame, lattice.row(frame % 2), lattice.row(1 - frame % 2));
  }
  if (threadIdx.x == 0) p.losses[blockIdx.x] = T(-lattice.total(lattice.row(lattice.frames.count % 2)));
}
