#include "weft/serialization/lowering/resizing.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"

namespace weft::lowering {
namespace {

// Filters up to this wide are a sum of separate terms, which fuses into one pass.
constexpr int64_t most_unrolled_taps = 4;

void expect_image(const Variable& x, int64_t block) {
  expect_rank(x, 4, "x");
  if (block < 1) fail("expected a block size of 1 or more, but got {}", block);
}

}  // namespace

Variable repeat_elements(const Variable& x, int64_t axis, const Dim& count) {
  if (is_negative(count)) fail("expected 0 or more repeats, but got {}", count);
  if (count == 1) return x;
  const size_t position = normalize_axis(axis, x.rank());
  const Variable single = unsqueeze(x, static_cast<int64_t>(position) + 1);
  Dims copies = single.dims();
  copies[position + 1] = count;
  Dims dims = x.dims();
  dims[position] = dims[position] * count;
  return reshape(broadcast(single, copies), dims);
}

Variable resize_linear(const Variable& x, int64_t axis, const Dim& size, bool aligns_corners) {
  if (size == x.dim(axis)) return x;
  const Variable from = size_value(x.dim(axis), f64);
  const Variable to = size_value(size, f64);
  const Variable index = cast(arange(size), f64);
  const Variable positions = aligns_corners ? index * (from - 1) / maximum(to - 1, 1) : (index + 0.5) * from / to - 0.5;
  return interpolate(x, axis, positions, linear_filter());
}

Filter linear_filter() {
  return {1, [](const Variable& distance) { return relu(1 - distance); }};
}

Filter cubic_filter(double a) {
  return {2, [a](const Variable& d) {
            const Variable near = (d * (a + 2) - (a + 3)) * square(d) + 1;
            const Variable far = (((d - 5) * d + 8) * d - 4) * a;
            return where(d <= 1, near, where(d < 2, far, 0));
          }};
}

Variable interpolate(const Variable& x, int64_t axis, const Variable& positions, const Filter& filter,
                     const InterpolationOptions& options) {
  expect_domain(x, Domain::floats);
  const auto position = static_cast<int64_t>(normalize_axis(axis, x.rank()));
  const Dim count = filter.radius * 2;
  const Variable taps = unsqueeze(arange(count) + (1 - size_value(filter.radius)), 1) + cast(floor(positions), i64);
  const Variable indices = positions_inside(taps, x.dim(axis), Border::edge);
  Variable weights = filter.weight(abs(cast(taps, positions.dtype()) - positions));
  if (options.skips_outside) weights = where(equal(taps, indices), weights, 0);
  if (options.skips_outside || options.normalizes) {
    const Variable total = sum(weights, {0});
    weights = weights / where(equal(total, 0), 1, total);
  }
  const Variable wide = widen(x);
  weights = cast(weights, wide.dtype());
  if (!count.known() || count.value() > most_unrolled_taps) {
    const Variable factors = reshape(weights, joined(weights.dims(), Dims(x.rank() - 1 - position, 1)));
    return cast(sum(gather(wide, indices, axis) * factors, {position}), x.dtype());
  }
  Variable total;
  for (int64_t tap = 0; tap < count.value(); ++tap) {
    const auto row = [&](const Variable& table) { return squeeze(slice(table, 0, tap, tap + 1), 0); };
    const Variable term = gather(wide, row(indices), axis) * along_axis(row(weights), axis, x.rank());
    total = total ? total + term : term;
  }
  return cast(total, x.dtype());
}

Variable depth_to_space(const Variable& x, int64_t block, DepthOrder order) {
  expect_image(x, block);
  const Dim channels = x.dim(1) / (Dim(block) * block);
  const Variable pixels =
      order == DepthOrder::blocks_first
          ? transpose(reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(pixels, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Variable space_to_depth(const Variable& x, int64_t block, DepthOrder order) {
  expect_image(x, block);
  const Dim height = x.dim(2) / block;
  const Dim width = x.dim(3) / block;
  Variable whole = x;
  for (const int64_t axis : {2, 3}) {
    const Dim covered = x.dim(axis) / block * block;
    if (covered == x.dim(axis)) continue;
    if (covered.known()) fail("expected a height and a width that {} divides, but got {}", block, x.type());
    // A symbolic length is not known to be a multiple until the run.
    const Variable divides = equal(size_value(covered), size_value(x.dim(axis)));
    whole =
        gather(whole, provided(divides, arange(covered), "the block size does not divide the axis at position"), axis);
  }
  const Variable pixels = reshape(whole, {x.dim(0), x.dim(1), height, block, width, block});
  const Axes deep = order == DepthOrder::blocks_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return reshape(transpose(pixels, deep), {x.dim(0), x.dim(1) * block * block, height, width});
}

}  // namespace weft::lowering
