// Pooling over boxes, and suppressing those that overlap.

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/detection.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

Variables lower_max_roi_pool(Call& call) {
  const Variable regions = conformed(ranked_input(call, 1, 2, "the regions"), 1, 5);
  const Integers cells = call.integers("pooled_shape");
  if (cells.size() != 2) fail("expected 2 entries in pooled_shape, but got {}", cells);
  return {lowering::max_roi_pool(call.input(0), cast(picked(regions, 1, 0), i64), slice(regions, 1, 1, 5),
                                 call.real("spatial_scale", 1), cells[0], cells[1])};
}

// Each box as its two low coordinates and then its two high ones.
Variable box_corners(const Variable& boxes, bool are_centred) {
  const Variables halves = chunk(boxes, 2);
  if (are_centred) return concat({halves[0] - halves[1] * 0.5, halves[0] + halves[1] * 0.5});
  return concat({minimum(halves[0], halves[1]), maximum(halves[0], halves[1])});
}

// The positions of the best scores in order, as many for each class as any has above the `threshold`, which may be
// null.
Variable best_first(const Variable& scores, const Variable& threshold) {
  if (!threshold) return argsort(scores, -1, Order::descending);
  // NaN sorts first, so it takes a place.
  const Variable counts = sum(cast(logical_not(scores <= threshold), i64), {-1});
  const Variable ranks = sized_range(reshape(relu(max(counts)), {1}), "candidates");
  return gather(top_k(scores, ranks.dim(0)).indices, ranks, -1);
}

Variables lower_non_max_suppression(Call& call) {
  const Variable scores = ranked_input(call, 1, 3, "the scores");
  const Variable boxes =
      box_corners(conformed(call.input(0), {scores.dim(0), scores.dim(2), 4}), call.flag("center_point_box"));
  const Variable least_score = optional_scalar(call, 4);
  const Variable order = best_first(scores, least_score);
  const Dim groups = scores.dim(0) * scores.dim(1);
  const Dim& count = order.dim(2);
  const Variable firsts = lowering::along_axis(arange(scores.dim(0)) * size_value(scores.dim(2)), 0, 3);
  const Variable sorted = gather(reshape(boxes, {scores.dim(0) * scores.dim(2), 4}), firsts + order);
  const Variable candidates =
      least_score ? take_along_axis(scores, order) > least_score : full({boolean, order.dims()}, 1);
  const Variable kept =
      lowering::suppress_overlaps(reshape(sorted, {groups, count, 4}), reshape(candidates, {groups, count}),
                                  {.threshold = call.has_input(3) ? scalar_input(call, 3) : scalar(0),
                                   .most = call.has_input(2) ? scalar_input(call, 2) : scalar(0, i64)});

  const Variable offsets = offsets_of(cast(flatten(kept, 0), i64));
  const Variable selected = sized_range(offsets, "selected");
  const Variable places = gather(segment_ids(offsets, selected.dim(0)), selected);
  const Variable group = places / size_value(count);
  const Variable classes = size_value(scores.dim(1));
  return {stack({group / classes, remainder(group, classes), gather(flatten(order, 0), places)}, 1)};
}

const Family family("Sampling and boxes",
                    {{"MaxRoiPool", lower_max_roi_pool, 1, "Cells over 511 pixels long in an image of symbolic size"},
                     {"NonMaxSuppression", lower_non_max_suppression, 10}});

}  // namespace
}  // namespace weft::onnx_import
