// The operators of SSD, YOLO and Fast R-CNN.

#include "weft/serialization/lowering/detection.h"

#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

// [..., 2] each: the x and y of the two corners, or of the centre and the size.
using Box = std::pair<Variable, Variable>;

Box halves(const Variable& boxes) {
  const Variables parts = chunk(agreed(boxes, -1, 4), 2);
  return {parts[0], parts[1]};
}

Variable whole(const Box& box) { return concat({box.first, box.second}); }
Box corners_of(const Box& box) { return {box.first - box.second / 2, box.first + box.second / 2}; }
Box centred(const Box& box) { return {(box.first + box.second) / 2, box.second - box.first}; }

Variable column(const Variable& rows, int64_t index) {
  if (index < 0) fail("expected a column of 0 or more, but got {}", index);
  return squeeze(slice(rows, -1, index, Dim(index) + 1), -1);
}

Variable vector_of(const std::vector<double>& numbers, DType dtype) {
  return constant(Tensor::from<double>({std::ssize(numbers)}, numbers).cast(dtype));
}

// `rows` [batch, n, width] in the order of the positions [batch, m].
Variable rows_at(const Variable& rows, const Variable& positions) {
  return take_along_axis(rows, unsqueeze(positions, -1), 1);
}

// The rows that are `chosen` [batch, n] in their order, and then rows of -1.
Variable compacted(const Variable& rows, const Variable& chosen) {
  return rows_at(where(unsqueeze(chosen, -1), rows, -1), argsort(cast(chosen, i32), 1, Order::descending));
}

// The positions of the best `limit` valid scores, or of all for a limit below 1. Others may follow them.
Variable best_positions(const Variable& scores, const Variable& is_valid, int64_t limit) {
  const Dim count = limit > 0 ? min_of(limit, scores.dim(1)) : scores.dim(1);
  return top_k(where(is_valid, scores, -HUGE_VAL), count).indices;
}

Variable roi_pooling(const Call& call) {
  const Integers size = call.each("pooled_size", 2);
  const Variable regions = agreed(call[1], {call[1].dim(0), 5});
  const Variable images = cast(column(regions, 0), i64);
  const Variable y = lowering::max_roi_pool(call[0], maximum(images, 0), slice(regions, 1, 1, 5),
                                            call.real("spatial_scale"), size[0], size[1]);
  return where(reshape(images >= 0, {images.dim(0), 1, 1, 1}), y, 0);
}

// The centres of the cells along axis 2 or 3.
Variable cell_centres(const Call& call, int64_t axis) {
  const std::vector<double> steps = call.reals("steps", {-1, -1});
  const std::vector<double> offsets = call.reals("offsets", {0.5, 0.5});
  if (steps.size() != 2 || offsets.size() != 2) fail("expected two steps and two offsets");
  const Variable cells = cast(arange(call[0].dim(axis)), f32) + offsets[axis - 2];
  return steps[0] > 0 && steps[1] > 0 ? cells * steps[axis - 2] : cells / size_value(call[0].dim(axis), f32);
}

Variable multibox_prior(const Call& call) {
  const Variable& x = call[0];
  expect_rank(x, 4, "the input");
  const std::vector<double> sizes = call.reals("sizes", {1});
  const std::vector<double> ratios = call.reals("ratios", {1});
  std::vector<double> widths;
  std::vector<double> heights;
  for (size_t i = 0; i + 1 < sizes.size() + ratios.size(); ++i) {
    const double size = sizes[i < sizes.size() ? i : 0];
    const double stretch = std::sqrt(ratios[i < sizes.size() ? 0 : i + 1 - sizes.size()]);
    widths.push_back(size * stretch);
    heights.push_back(size / stretch);
  }
  const auto pairs = [grid = Dims{x.dim(2), x.dim(3), widths.size()}](const Variable& across, const Variable& down) {
    return reshape(stack({broadcast(across, grid), broadcast(down, grid)}, -1), {1, -1, 2});
  };
  const Variable aspect = size_value(x.dim(2), f32) / size_value(x.dim(3), f32);
  const Variable anchors =
      whole(corners_of({pairs(unsqueeze(cell_centres(call, 3), 1), reshape(cell_centres(call, 2), {x.dim(2), 1, 1})),
                        pairs(vector_of(widths, f32) * aspect, vector_of(heights, f32))}));
  return cast(call.flag("clip") ? clip(anchors, 0, 1) : anchors, x.dtype());
}

// Corners from `offsets` [batch, n, 4] to the `anchors`, which are centres and sizes.
Variable decoded(const Variable& offsets, const Box& anchors, const std::vector<double>& scales, double log_limit) {
  if (scales.size() != 4) fail("expected 4 variances, but got {}", scales);
  const auto [shift, growth] = halves(offsets * vector_of(scales, offsets.dtype()));
  const Variable size = exp(log_limit > 0 ? minimum(growth, log_limit) : growth) * anchors.second;
  return whole(corners_of({shift * anchors.second + anchors.first, size}));
}

Variable box_decode(const Call& call) {
  const Variables x = broadcasting({agreed(call[0], -1, 4), call[1]});
  const Box anchors = call.word("format", {"center", "corner"}) == "center" ? halves(x[1]) : centred(halves(x[1]));
  const std::vector scales = {call.real("std0", 1), call.real("std1", 1), call.real("std2", 1), call.real("std3", 1)};
  return stop_gradient(decoded(x[0], anchors, scales, call.real("clip", -1)));
}

// A row that is suppressed, or beyond nms_topk, keeps all but its class.
Variable multibox_suppression(const Call& call, const Variable& rows, double threshold) {
  const Variable best =
      rows_at(rows, best_positions(column(rows, 1), column(rows, 0) >= 0, call.integer("nms_topk", -1)));
  const Variable classes = column(best, 0);
  const Variable kept = lowering::suppress_overlaps(slice(best, 2, 2, 6), classes >= 0,
                                                    {.threshold = scalar(threshold),
                                                     .drops_at_threshold = true,
                                                     .classes = call.flag("force_suppress") ? Variable() : classes});
  const Variable rest = slice(rows, 1, best.dim(1), rows.dim(1));
  const Variable labels = pad(where(kept, classes, -1), 1, 0, rest.dim(1), -1);
  return concat({unsqueeze(labels, -1), slice(concat({best, rest}, 1), 2, 1, 6)});
}

Variable multibox_detection(const Call& call) {
  const Variable anchors = agreed(call[2], {1, call[2].dim(1), 4});
  expect_rank(call[0], 3, "the probabilities");
  const Variable objects = slice(agreed(call[0], 2, anchors.dim(1)), 1, 1, call[0].dim(1));
  const Variable offsets = reshaped(agreed(call[1], 0, objects.dim(0)), {objects.dim(0), anchors.dim(1), 4});
  const Variable boxes = decoded(offsets, centred(halves(anchors)), call.reals("variances", {0.1, 0.1, 0.2, 0.2}), 0);
  const Variable scores = max(objects, {1});
  const Variable all = concat({stack({cast(argmax(objects, 1), scores.dtype()), scores}, -1),
                               call.flag("clip", true) ? clip(boxes, 0, 1) : boxes});
  const Variable rows = stop_gradient(compacted(all, scores >= call.real("threshold", 0.01)));
  const double threshold = call.real("nms_threshold", 0.5);
  return threshold > 0 && threshold <= 1 ? multibox_suppression(call, rows, threshold) : rows;
}

bool is_centred(const Call& call, std::string_view key) { return call.word(key, {"corner", "center"}) == "center"; }

// MXNet leaves a box whose first coordinate is negative as it is.
Variable in_other_format(const Call& call, const Variable& rows, const Dim& start) {
  const Variables parts = split(rows, {start, 4, rows.dim(2) - start - 4});
  const Variable boxes =
      whole(is_centred(call, "in_format") ? corners_of(halves(parts[1])) : centred(halves(parts[1])));
  return concat({parts[0], where(slice(parts[1], 2, 0, 1) < 0, parts[1], boxes), parts[2]});
}

Variable box_nms(const Call& call) {
  const Variable& x = call[0];
  expect_min_rank(x, 2, "the input");
  const Variable rows = reshape(x, {element_count(dims_between(x.dims(), 0, x.rank() - 2)), x.dim(-2), x.dim(-1)});
  const int64_t class_column = call.integer("id_index", -1);
  const Variable scores = column(rows, call.integer("score_index", 1));
  Variable is_valid = scores > call.real("valid_thresh", 0);
  if (class_column >= 0) {
    is_valid = logical_and(is_valid, not_equal(column(rows, class_column), call.real("background_id", -1)));
  }
  const Variable order = best_positions(scores, is_valid, call.integer("topk", -1));
  const Variable best = rows_at(rows, order);
  const Dim start = call.integer("coord_start", 2);
  const Variable boxes = slice(best, 2, start, start + 4);
  const bool is_by_class = class_column >= 0 && !call.flag("force_suppress");
  const Variable kept = lowering::suppress_overlaps(
      is_centred(call, "in_format") ? whole(corners_of(halves(boxes))) : boxes, take_along_axis(is_valid, order),
      {.threshold = scalar(call.real("overlap_thresh", 0.5)),
       .classes = is_by_class ? cast(column(best, class_column), i64) : Variable()});
  Variable y = compacted(best, kept);
  if (is_centred(call, "in_format") != is_centred(call, "out_format")) y = in_other_format(call, y, start);
  return reshape(pad(y, 1, 0, rows.dim(1) - y.dim(1), -1), x.dims());
}

}  // namespace

void add_detection(Table& table) {
  table.add("ROIPooling _npx_roi_pooling", {roi_pooling});
  table.add("_contrib_MultiBoxPrior MultiBoxPrior _npx_multibox_prior", {multibox_prior});
  table.add("_contrib_MultiBoxDetection MultiBoxDetection _npx_multibox_detection", {multibox_detection});
  table.add("_contrib_box_nms _contrib_box_non_maximum_suppression _npx_box_nms", {box_nms});
  table.add("_contrib_box_decode _npx_box_decode", {box_decode});
}

}  // namespace weft::mxnet
