#include "weft/serialization/lowering/detection.h"

#include <bit>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"

namespace weft::lowering {
namespace {

// Of a symbolic axis, whose cells may so be up to 511 pixels long.
constexpr int64_t default_levels = 9;

int64_t level_count(const Dim& length) {
  const std::optional<int64_t> known = length.known();
  return known ? std::bit_width(static_cast<uint64_t>(*known | 1)) : default_levels;
}

// [levels, ...]: at level k, the maximum of the 2^k elements from each along `axis`.
Variable running_maxima(const Variable& x, int64_t axis) {
  const Dim& length = x.dim(axis);
  Variables levels = {x};
  for (int64_t level = 1; level < level_count(length); ++level) {
    const Variable ahead = minimum(arange(length) + (int64_t{1} << (level - 1)), size_value(length - 1));
    levels.push_back(maximum(levels.back(), gather(levels.back(), ahead, axis)));
  }
  return stack(levels);
}

// The cells along one axis, each as two runs of 2^level pixels that together cover it. All are [regions, cells].
struct Cells {
  // `first` and `last` are the pixels at the ends of each region, [regions, 1].
  Cells(const Variable& first, const Variable& last, int64_t count, const Dim& length) {
    const Variable step = maximum(last - first + 1, 1) / count;
    const Variable index = cast(arange(count), step.dtype());
    const auto inside = [&](const Variable& edge) { return clip(cast(edge + first, i64), 0, size_value(length)); };
    const Variable begin = inside(floor(index * step));
    const Variable size = inside(ceil((index + 1) * step)) - begin;
    const int64_t levels = level_count(length);
    level = sum(cast(unsqueeze(size, -1) >= pow(2, arange(levels) + 1), i64), {-1});
    level = reshape(provided(flatten(level < levels, 0), flatten(level, 0), "too many pixels are in the region's cell"),
                    size.dims());
    is_filled = size > 0;
    starts = {where(is_filled, begin, 0), where(is_filled, begin + size - pow(2, level), 0)};
  }

  Variable level;
  Variable is_filled;
  Variables starts;
};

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
  const Cells across(corner[0], corner[2], columns, x.dim(3));
  const Cells down(corner[1], corner[3], rows, x.dim(2));

  // With [column level, row level, image, row, column, channel] at hand, a cell of any size takes four pixels.
  const Variable maxima = running_maxima(running_maxima(channels_last(x), -3), -2);
  const Variable pixels = reshape(maxima, {element_count(dims_between(maxima.dims(), 0, 5)), x.dim(1)});
  const Variable levels = unsqueeze(across.level, 1) * size_value(maxima.dim(1)) + unsqueeze(down.level, 2);
  const Variable plane = levels * size_value(x.dim(0)) + along_axis(checked_indices(images, x.dim(0)), 0, 3);
  Variable pooled;
  for (const Variable& top : down.starts) {
    const Variable row = (plane * size_value(x.dim(2)) + unsqueeze(top, 2)) * size_value(x.dim(3));
    for (const Variable& left : across.starts) {
      const Variable part = gather(pixels, row + unsqueeze(left, 1));
      pooled = pooled ? maximum(pooled, part) : part;
    }
  }
  const Variable is_filled = logical_and(unsqueeze(down.is_filled, 2), unsqueeze(across.is_filled, 1));
  return channels_first(where(unsqueeze(is_filled, -1), pooled, 0));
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
