#pragma once

// Internal: dividing a batch among a Team, and bringing its processes back to one state afterwards.

#include <vector>

#include "weft/graph/variable.h"
#include "weft/training/batch.h"
#include "weft/training/team.h"

namespace weft {

struct BatchShare {
  Batch batch;
  double fraction = 0;  // Of the rows or sequences. It is 0 where a short batch leaves this process none.
};

// Views of one of `parts` runs of rows or sequences, which cover the batch exactly once.
BatchShare share_of(const Batch& batch, int part, int parts);

class SharedState {
 public:
  // A step adds to each of `sums`, and sets each of `means` from its own samples.
  SharedState(const Team& team, Device device, const Variables& sums, const Variables& means);

  // Leaves the sums so far with one process, so that they count once.
  void before_step() const;
  void after_step(double fraction) const;

 private:
  struct Entry {
    Variable state;
    Tensor staged;  // A part of one of the buffers.
    bool is_mean = false;
  };

  Tensor stage(const Variables& states, DType dtype, bool are_means);

  const Team& team_;
  Device device_;
  std::vector<Entry> entries_;
  std::vector<Tensor> buffers_;
};

}  // namespace weft
