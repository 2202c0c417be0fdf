#pragma once

// Internal: how a matmul is cut up. Threads get shares of each matrix, a share has bands of rows, a band has blocks of
// panels, and a block has jobs of a few rows. All of that is gone through once for each round of steps.

#include <cstddef>
#include <cstdint>

#include "weft/kernels/cpu/streamed_product.h"

namespace weft::cpu {

struct ProductSizes {
  int64_t matrices = 0;
  int64_t rows = 0;
  int64_t steps = 0;
  int64_t columns = 0;
  int64_t lanes = 0;
  int64_t panel_width = 0;
  size_t step_bytes = 0;
  // Whether the kernel packs it during the run, which it does not with a prepacked B.
  bool packs_a = false;
  bool packs_b = false;
};

class ProductPlan {
 public:
  struct Block {
    int64_t matrix = -1;
    Range rows;
    Range panels;          // May be empty.
    Range next_panels;     // After a band's last block, its first.
    bool is_last = false;  // Of its band.
  };

  ProductPlan(const ProductSizes& sizes, int threads);

  int64_t jobs() const { return matrices_ * grid_.parts() * bands_ * blocks_ * block_jobs; }
  // `index` is a job over `block_jobs`.
  Block block(int64_t index, bool is_backward) const;

  int parts = 1;
  // These three are upper bounds.
  int64_t round_steps = 1;
  int64_t band_rows = 0;
  int64_t block_panels = 1;

  int64_t block_jobs = 1;   // The last of them also takes the rows that are left over.
  int64_t job_rows = 0;     // Whole strips, so that a job can pack its own. Zero with one part.
  int64_t spared_jobs = 0;  // See `share_jobs`.

 private:
  int64_t matrices_;
  int64_t rows_;
  int64_t panels_;
  Grid grid_;
  int64_t bands_ = 1;   // In a share.
  int64_t blocks_ = 1;  // In a band.
};

}  // namespace weft::cpu
