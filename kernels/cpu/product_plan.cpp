#include "weft/kernels/cpu/product_plan.h"

#include <algorithm>

namespace weft::cpu {
namespace {

// A strip of A of this depth stays in the first-level cache while a block of B streams from the second.
constexpr int64_t max_round_steps = 1024;
constexpr int64_t max_packed_rows = 86 * wide_strip_rows;
// Multiply-adds: ten or twenty microseconds.
constexpr int64_t least_job_work = 800'000;

}  // namespace

ProductPlan::ProductPlan(const ProductSizes& sizes, int threads)
    : matrices_(sizes.matrices), rows_(sizes.rows), panels_(ceil_div(sizes.columns, sizes.panel_width)) {
  const int64_t width = sizes.panel_width;
  round_steps =
      std::max<int64_t>(1, ceil_div(sizes.steps, std::max<int64_t>(1, ceil_div(sizes.steps, max_round_steps))));
  // A block that was packed before leaves room for the next, which may be fetched meanwhile.
  const auto block_elements = static_cast<int64_t>(level2_cache_bytes() / (sizes.packs_b ? 2 : 4) / sizes.step_bytes);
  block_panels = std::clamp<int64_t>(block_elements / round_steps / width, 1, panels_);

  const double fetched_rows = static_cast<double>(std::max<int64_t>(rows_, 8));
  parts = parts_for(
      static_cast<double>(matrices_ * panels_ * width) * static_cast<double>(sizes.steps + 8) * fetched_rows / 4,
      threads);
  const int64_t shares = ceil_div(parts, matrices_);
  GridWork work = {.bands = rows_, .panels = panels_, .panel_width = width};
  // With enough rows a packed B arrives while they are multiplied.
  if (!sizes.packs_b && ceil_div(rows_, shares) >= 8 * wide_strip_rows) work.fetch_rows = 0;
  grid_ = quickest_grid(work, shares);

  if (sizes.packs_a) bands_ = std::max<int64_t>(ceil_div(rows_, grid_.row_shares * max_packed_rows), 1);
  band_rows = ceil_div(rows_, grid_.row_shares * bands_);
  blocks_ = ceil_div(ceil_div(panels_, grid_.column_shares), block_panels);
  if (parts == 1) return;

  // Whole strips, of which a narrow panel's have eight rows.
  const int64_t strips = ceil_div(least_job_work, wide_strip_rows * round_steps * block_panels * width);
  job_rows = wide_strip_rows * (sizes.columns > width - sizes.lanes ? strips : ceil_div(strips, 4) * 4);
  block_jobs = std::max<int64_t>(rows_ / grid_.row_shares / bands_ / job_rows, 1);
  // Packing a block takes about as long as multiplying three strips by it.
  if (sizes.packs_b && blocks_ * grid_.column_shares > 1 && block_jobs > 1) spared_jobs = 3 / strips;
}

ProductPlan::Block ProductPlan::block(int64_t index, bool is_backward) const {
  const int64_t band = index / blocks_;
  const auto share = static_cast<int>(band / bands_ % grid_.parts());
  const Range own = share_of(panels_, grid_.column_share(share), grid_.column_shares);
  const auto panels_at = [&](int64_t done) {
    const Range panels = share_of(own.size(), is_backward ? blocks_ - 1 - done : done, blocks_);
    return Range{own.begin + panels.begin, own.begin + panels.end};
  };
  const int64_t next = (index + 1) % blocks_;
  return {.matrix = band / bands_ / grid_.parts(),
          .rows = share_of(rows_, grid_.row_share(share) * bands_ + band % bands_, grid_.row_shares * bands_),
          .panels = panels_at(index % blocks_),
          .next_panels = panels_at(next),
          .is_last = next == 0};
}

}  // namespace weft::cpu
