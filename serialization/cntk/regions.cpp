// Operators on parts of an image: unpooling, and the pooling of regions.

#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/geometry.h"
#include "weft/serialization/lowering/detection.h"
#include "weft/serialization/lowering/elementwise.h"

namespace weft::cntk {
namespace {

// Each element goes to where its window of the second operand is greatest. Where windows overlap, the last wins.
Results unpool(const Call& call) {
  const Samples image = call[1].laid_over(call[0]);
  const Samples pooled = call[0].laid_over(image);
  const Dims sample = image.sample_dims();
  const Geometry geometry(call.attributes, call.attributes["unpoolingWindowShape"].sizes());

  // [windows, members]: the flat position of each member, and whether it is not padding.
  Variable members = full({i64, {1, 1}}, 0);
  Variable is_inside = full({boolean, {1, 1}}, 1);
  Dims counts;
  for (size_t axis = sample.size(); axis-- > 0;) {
    const Dim length = sample.rbegin()[axis];
    const auto [window, count] = geometry.place(axis, length);
    const Variable starts = reshape(arange(count), {count, 1, 1}) * window.stride - size_value(window.before);
    const Variable positions = starts + arange(window.size);
    const auto spread = [](const Variable& x) { return reshape(x, {x.dim(0), 1, x.dim(1), 1}); };
    const Dims dims = {members.dim(0) * count, members.dim(1) * window.size};
    members = reshape(spread(members) * size_value(length) + positions, dims);
    is_inside =
        reshape(logical_and(spread(is_inside), logical_and(positions >= 0, positions < size_value(length))), dims);
    counts.push_back(count);
  }
  members = where(is_inside, members, 0);

  const Variable pixels = image.reshaped({element_count(sample)}).rows();
  const Variable best = argmax(where(is_inside, gather(stop_gradient(pixels), members, 1), -HUGE_VAL), -1, true);
  const Variable row_starts = unsqueeze(arange(pixels.dim(0)), 1) * size_value(pixels.dim(1));
  const Variable places = squeeze(take_along_axis(unsqueeze(members, 0), best), -1) + row_starts;
  const Variable values = pooled.reshaped(counts).reshaped({element_count(counts)}).rows();
  return {image.with(reshape(scatter(flatten(zeros_like(pixels), 0), places, values), image.data.dims()))};
}

// Where the file has no `spatialScale`, a region is x, y, width and height, as fractions of the image.
Variable corners_of_fractions(const Variable& regions, const Variable& images) {
  const Variable size = stack({size_value(images.dim(3), regions.dtype()), size_value(images.dim(2), regions.dtype())});
  const Variables halves = chunk(regions, 2);
  const Variable first = lowering::round_half_away(halves[0] * size);
  return concat({first, first + maximum(lowering::round_half_away(halves[1] * size), 1) - 1});
}

Results pool_regions(const Call& call) {
  const Samples image = call[0].laid_over(call[1]);
  const Samples regions = call[1].laid_over(image).at_rank(2);
  const Sizes& grid = call.attributes["roiOutputShape"].sizes();
  if (image.rank() != 3 || regions.rank() != 2 || grid.size() != 2) {
    fail("expected an image, regions and a grid of 3, 2 and 2 axes, but got {}, {} and {}", image.sample_dims(),
         regions.sample_dims(), grid);
  }
  const Variable x = image.rows();
  const Dim count = regions.sample_dims()[0];
  const Variable owners = flatten(broadcast(unsqueeze(arange(x.dim(0)), 1), {x.dim(0), count}), 0);
  const Variable boxes = reshape(regions.data, {owners.dim(0), 4});
  const Item* scale = call.attributes.find("spatialScale");
  const Variable y = lowering::max_roi_pool(x, owners, scale != nullptr ? boxes : corners_of_fractions(boxes, x),
                                            scale != nullptr ? scale->number() : 1, grid[1], grid[0]);
  const Dims rows = dims_between(image.data.dims(), 0, image.has_rows ? 1 : 0);
  return {image.with(reshape(y, joined(rows, {count, x.dim(1), grid[1], grid[0]})))};
}

std::string_view region_averages(const Item& attributes) {
  return attributes.integer_or("poolingType", 0) == 0 ? "" : "with averages";
}

}  // namespace

Operators region_operators() {
  return {
      {"Unpooling", 2, 2, unpool},
      {"ROIPooling", 2, 2, pool_regions, region_averages},
  };
}

}  // namespace weft::cntk
