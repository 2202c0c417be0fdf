#pragma once

// Internal: products whose packed B may outgrow the second-level cache, and how threads share them.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/instruction_set.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {

// Each part takes one share of the rows and one of the panels.
struct Grid {
  int64_t row_shares = 1;
  int64_t column_shares = 1;

  int parts() const { return static_cast<int>(row_shares * column_shares); }
  int64_t row_share(int part) const { return part / column_shares; }
  int64_t column_share(int part) const { return part % column_shares; }
};

struct GridWork {
  int64_t bands = 0;  // Of rows, which are not split.
  int64_t band_rows = 1;
  int64_t panels = 0;
  int64_t panel_width = 0;
  int64_t fetch_rows = 16;  // As many rows take as long as getting a share's B.
};

// The grid of at most `parts` whose largest share is quickest. It leans to rows, which is how other kernels split, so
// that values stay in the cache of one core.
inline Grid quickest_grid(const GridWork& work, int64_t parts) {
  constexpr int64_t fetch_columns = 24;
  Grid grid;
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int64_t across = 1; across <= std::min(parts, work.panels); ++across) {
    const int64_t down = std::clamp<int64_t>(work.bands, 1, parts / across);
    const int64_t cost = (ceil_div(work.bands, down) * work.band_rows + work.fetch_rows) *
                         (ceil_div(work.panels, across) * work.panel_width + fetch_columns);
    if (cost >= best) continue;
    best = cost;
    grid = {down, across};
  }
  return grid;
}

// Multiplies a block of B at a time, and fetches the next meanwhile.
template <class T, class Factor>
void multiply_streamed(const ProductRoutines<T, Factor>& routines, const BlockProduct<T>& whole) {
  constexpr int64_t max_steps = 512;
  const int64_t room = static_cast<int64_t>(level2_cache_bytes() / 4 / sizeof(T));
  const int64_t width = routines.panel_width;
  const int64_t panels = ceil_div(whole.columns, width);
  const int64_t stretches = std::ssize(whole.stretches);
  if (whole.depth * stretches * panels * width <= (whole.next_b != nullptr ? room : 2 * room)) {
    return routines.multiply(whole);
  }
  // A pass takes a cut of one stretch, or several whole ones.
  const int64_t cuts = ceil_div(whole.depth, max_steps);
  const int64_t runs = ceil_div(stretches, std::max<int64_t>(max_steps / whole.depth, 1));
  const int64_t most_steps = ceil_div(whole.depth, cuts) * ceil_div(stretches, runs);
  const int64_t blocks = ceil_div(panels, std::max<int64_t>(room / most_steps / width, 1));
  const int64_t count = runs * cuts * blocks;

  const auto block_at = [&](int64_t index) {
    const int64_t pass = index / blocks;
    const Range run = share_of(stretches, pass / cuts, runs);
    const Range steps = share_of(whole.depth, pass % cuts, cuts);
    const Range own = share_of(panels, index % blocks, blocks);
    const int64_t column = own.begin * width;
    BlockProduct<T> block = whole;
    block.columns = std::min(own.size() * width, whole.columns - column);
    block.depth = steps.size();
    block.stretches = whole.stretches.subspan(run.begin, run.size());
    block.a = whole.a.at(0, steps.begin);
    block.b += own.begin * whole.b_panel + steps.begin * whole.b_step;
    block.c += column;
    block.accumulates = whole.accumulates || pass != 0;
    block.epilogue = pass + 1 == runs * cuts ? whole.epilogue.at(column, column) : Epilogue<T>();
    return block;
  };
  for (int64_t index = 0; index < count; ++index) {
    BlockProduct<T> block = block_at(index);
    if (index + 1 < count) {
      const BlockProduct<T> next = block_at(index + 1);
      block.next_b = next.b + next.stretches[0].b;
    }
    routines.multiply(block);
  }
}

}  // namespace weft::cpu
