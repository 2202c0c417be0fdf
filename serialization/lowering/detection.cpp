#include "weft/serialization/lowering/detection.h"

#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"

namespace weft::lowering {
namespace {

// bool [regions, cells, length]: the pixels in each cell along one axis. `first` and `last` are [regions, 1].
Variable cell_members(const Variable& first, const Variable& last, int64_t cells, const Dim& length) {
  const Variable size = maximum(last - first + 1, 1) / cells;
  const Variable index = cast(arange(cells), size.dtype());
  const Variable pixel = cast(arange(length), size.dtype());
  return logical_and(pixel >= unsqueeze(floor(index * size) + first, -1),
                     pixel < unsqueeze(ceil((index + 1) * size) + first, -1));
}

// The greatest of `values` [regions or 1, channels, n, length] in each cell: [regions, channels, cells, n]. It is
// picked by position, so that one pixel gets the gradient.
Variable greatest_members(const Variable& values, const Variable& members) {
  const Variable is_member = unsqueeze(unsqueeze(members, 1), 1);
  const Variable best = argmax(where(is_member, unsqueeze(stop_gradient(values), 3), -HUGE_VAL));
  return transpose(take_along_axis(values, best));
}

// The intersection over union of boxes whose coordinates broadcast. NaN if neither has an area.
Variable overlap(const Variables& a, const Variables& b) {
  const auto area = [](const Variables& box) { return relu(box[2] - box[0]) * relu(box[3] - box[1]); };
  const Variable shared = area({maximum(a[0], b[0]), maximum(a[1], b[1]), minimum(a[2], b[2]), minimum(a[3], b[3])});
  return shared / (area(a) + area(b) - shared);
}

}  // namespace

Variable max_roi_pool(const Variable& x, const Variable& images, const Variable& corners, double scale, int64_t rows,
                      int64_t columns) {
  expect_rank(x, 4, "x");
  expect_rank(images, 1, "the image indices");
  expect_type(corners, {corners.dtype(), {images.dim(0), 4}}, "the regions");
  if (rows < 1 || columns < 1) fail("expected a grid of at least one cell, but got {} by {}", rows, columns);
  const Variables corner = chunk(round_half_away(widen(stop_gradient(corners)) * scale), 4);
  const Variable in_column = cell_members(corner[0], corner[2], columns, x.dim(3));
  const Variable in_row = cell_members(corner[1], corner[3], rows, x.dim(2));
  const Variable pooled = greatest_members(greatest_members(gather(x, images), in_column), in_row);
  const Variable is_filled = logical_and(max(in_row, {2}, true), unsqueeze(max(in_column, {2}), 1));
  return where(unsqueeze(is_filled, 1), pooled, 0);
}

Variable suppress_overlaps(const Variable& corners, const Variable& candidates, const Suppression& options) {
  expect_rank(candidates, 2, "the candidates");
  expect_type(corners, {corners.dtype(), joined(candidates.dims(), {4})}, "the boxes");
  if (candidates.dim(1) == 0) return candidates;
  Variables all = chunk(widen(stop_gradient(corners)), 4);
  for (Variable& coordinate : all) coordinate = squeeze(coordinate, -1);
  const Variable threshold = cast(stop_gradient(options.threshold), all[0].dtype());

  // Each round keeps the best open box of each group, and closes it and those that it overlaps.
  enum : uint8_t { round, open, kept };
  const auto goes_on = [&](const Variables& states) {
    return options.most ? logical_and(max(states[open]), states[round] < options.most) : max(states[open]);
  };
  const auto keep_best = [&](const Variables& states) {
    const Variable best = argmax(states[open], 1, true);
    Variables box;
    for (const Variable& coordinate : all) box.push_back(take_along_axis(coordinate, best));
    const Variable ratio = overlap(box, all);
    Variable drops = options.drops_at_threshold ? ratio >= threshold : ratio > threshold;
    if (options.classes) drops = logical_and(drops, equal(options.classes, take_along_axis(options.classes, best)));
    const Variable is_best = logical_and(states[open], equal(arange(candidates.dim(1)), best));
    return Variables{states[round] + 1, logical_and(states[open], logical_not(logical_or(drops, is_best))),
                     logical_or(states[kept], is_best)};
  };
  return while_loop({scalar(0, i64), candidates, zeros_like(candidates)}, goes_on, keep_best)[kept];
}

}  // namespace weft::lowering
