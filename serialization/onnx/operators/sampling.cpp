// Operators that read an image at positions that data decides.

#include <cmath>

#include "weft/graph/control_primitives.h"
#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/window.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/lowering/resizing.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/operators/convolution.h"

namespace weft::onnx_import {
namespace {

using lowering::along_axis;
using lowering::Border;

// One of the elements of an axis that each sample is blended from.
struct Tap {
  Variable index;
  Variable weight;
};

using Taps = std::vector<Tap>;

// Without a border, there are zeros beyond the ends.
Taps taps_around(const Variable& positions, const Dim& size, std::string_view mode, std::optional<Border> border) {
  Taps taps;
  if (mode == "nearest") {
    taps = {{cast(round(positions), i64), scalar(1, positions.dtype())}};
  } else {
    const Variable below = cast(floor(positions), i64);
    const Variable fraction = positions - floor(positions);
    taps = {{below, 1 - fraction}, {below + 1, fraction}};
    if (mode.ends_with("cubic")) {
      const auto weight = lowering::cubic_filter(-0.75).weight;
      taps = {{below - 1, weight(fraction + 1)},
              {below, weight(fraction)},
              {below + 1, weight(1 - fraction)},
              {below + 2, weight(2 - fraction)}};
    }
  }
  for (Tap& tap : taps) {
    const Variable inside = lowering::positions_inside(tap.index, size, border.value_or(Border::edge));
    tap = {inside, border ? tap.weight : where(equal(inside, tap.index), tap.weight, 0)};
  }
  return taps;
}

// The pixels of `x` [images, channels, spatial...] at each combination of one tap for each spatial axis, weighted and
// combined. `image` and the taps broadcast to some [samples...], and the result is [samples..., channels].
Variable sampled(const Variable& x, const Variable& image, const std::vector<Taps>& axes,
                 Variable (*combine)(const Operand&, const Operand&) = operator+) {
  Taps corners = {{image, scalar(1, x.dtype())}};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Taps next;
    for (const Tap& corner : corners) {
      const Variable start = corner.index * size_value(x.dims()[axis + 2]);
      for (const Tap& tap : axes[axis]) next.push_back({start + tap.index, corner.weight * tap.weight});
    }
    corners = std::move(next);
  }
  const Variable pixels = reshape(channels_last(x), {x.dim(0) * element_count(spatial_dims(x)), x.dim(1)});
  Variable total;
  for (const Tap& corner : corners) {
    const Variable term = gather(pixels, corner.index) * unsqueeze(corner.weight, -1);
    total = total ? combine(total, term) : term;
  }
  return total;
}

Variables lower_grid_sample(Call& call) {
  const Variable x = call.input(0);
  const Variable real = is_floating(x.dtype()) ? widen(x) : cast(x, f64);
  const auto count = static_cast<int64_t>(spatial_rank(real.type()));
  const Variable grid = conformed(conformed(ranked_input(call, 1, x.rank(), "the grid"), 0, x.dim(0)), -1, count);
  const std::string_view mode = call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = call.flag("align_corners");
  std::optional<Border> border;
  if (padding != "zeros")
    border = padding == "border" ? Border::edge : aligns_corners ? Border::reflect : Border::symmetric;

  std::vector<Taps> axes;
  for (int64_t axis = 0; axis < count; ++axis) {
    const Variable length = size_value(x.dim(axis + 2), real.dtype());
    const Variable shifted = cast(picked(grid, -1, count - 1 - axis), real.dtype()) + 1;
    const Variable positions = aligns_corners ? shifted * 0.5 * (length - 1) : (shifted * length - 1) * 0.5;
    axes.push_back(taps_around(positions, x.dim(axis + 2), mode, border));
  }
  return {cast(channels_first(sampled(real, along_axis(arange(x.dim(0)), 0, count + 1), axes)), x.dtype())};
}

Variables lower_affine_grid(Call& call) {
  const Dims size = call.sizes(1);
  if (size.size() != 4 && size.size() != 5) fail("expected a size of 4 or 5 entries, but got {}", size);
  const Dims lengths = dims_between(size, 2, size.size());
  const int64_t count = std::ssize(lengths);
  const Variable theta = widen(conformed(call.input(0), {size[0], count, count + 1}));
  const bool aligns_corners = call.flag("align_corners");
  Variables coordinates;
  for (int64_t axis = count - 1; axis >= 0; --axis) {
    const Variable length = size_value(lengths[axis], theta.dtype());
    const Variable twice = cast(arange(lengths[axis]), theta.dtype()) * 2;
    const Variable steps = (aligns_corners ? twice / maximum(length - 1, 1) : (twice + 1) / length) - 1;
    coordinates.push_back(broadcast(along_axis(steps, axis, count), lengths));
  }
  coordinates.push_back(full({theta.dtype(), lengths}, 1));
  const Variable points = reshape(stack(coordinates, -1), {element_count(lengths), count + 1});
  return {cast(reshape(matmul(points, transpose(theta)), joined(joined({size[0]}, lengths), {count})),
               call.input(0).dtype())};
}

Variables lower_deform_conv(Call& call) {
  const Variable weight = call.input(1);
  const lowering::WindowAxes window = read_window(call, kernel_sizes(call, weight));
  const int64_t groups = positive(call, "group", 1);
  const int64_t parts = positive(call, "offset_group", 1);
  const Variable x = widen(conformed(ranked_input(call, 0, weight.rank(), "X"), 1, weight.dim(1) * groups));
  const auto count = static_cast<int64_t>(spatial_rank(x.type()));
  const Dims kernel = spatial_dims(weight);
  Dims out;
  for (int64_t axis = 0; axis < count; ++axis) out.push_back(position_count(window[axis], x.dim(axis + 2)));

  // The channels that share their offsets count as an image of their own. Samples are [images, kernel..., out...].
  const Dim images = x.dim(0) * parts;
  const Dims samples = joined(joined({images}, kernel), out);
  const Dim taps = element_count(kernel);
  const Variable offsets = reshape(widen(conformed(call.input(2), joined({x.dim(0), taps * parts * count}, out))),
                                   {images * taps, count, element_count(out)});
  std::vector<Taps> axes;
  for (int64_t axis = 0; axis < count; ++axis) {
    const lowering::WindowAxis& slide = window[axis];
    const Variable regular = along_axis(arange(slide.size) * slide.dilation, 1 + axis, samples.size()) +
                             along_axis(arange(out[axis]) * slide.stride, 1 + count + axis, samples.size());
    const Variable positions =
        cast(regular - size_value(slide.before), x.dtype()) + reshape(picked(offsets, 1, axis), samples);
    axes.push_back(taps_around(positions, x.dim(axis + 2), "linear", std::nullopt));
  }
  Variable columns = sampled(reshape(x, joined({images, x.dim(1) / parts}, spatial_dims(x))),
                             along_axis(arange(images), 0, samples.size()), axes);
  if (call.has_input(4)) {
    const Variable mask = conformed(call.input(4), joined({x.dim(0), taps * parts}, out));
    columns = columns * reshape(widen(mask), joined(samples, {1}));
  }
  const Dim inner = weight.dim(1) * taps;
  const Variable product = matmul(reshape(widen(weight), {groups, weight.dim(0) / groups, inner}),
                                  reshape(channels_first(columns), {x.dim(0), groups, inner, element_count(out)}));
  const Variable y = cast(reshape(product, joined({x.dim(0), weight.dim(0)}, out)), weight.dtype());
  return {call.has_input(3) ? plus_optional(y, along_axis(call.input(3), 1, y.rank())) : y};
}

// Samples are [regions, row, column, sample row, sample column]. Where the regions decide their number, all get as many
// as the largest has, and repeat their last.
Variables lower_roi_align(Call& call) {
  const Variable x = widen(ranked_input(call, 0, 4, "X"));
  const Variable images = checked_indices(ranked_input(call, 2, 1, "the batch indices"), x.dim(0));
  const Variable boxes = cast(stop_gradient(conformed(call.input(1), {images.dim(0), 4})), x.dtype());
  const bool is_centred = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Variable corners = boxes * call.real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
  const int64_t ratio = call.integer("sampling_ratio", 0);
  const bool averages = call.choice("mode", {"avg", "max"}) == "avg";

  std::vector<Taps> axes;
  for (const int64_t axis : {0, 1}) {
    const int64_t cells = positive(call, axis == 0 ? "output_height" : "output_width", 1);
    const Variable start = along_axis(picked(corners, 1, 1 - axis), 0, 5);
    const Variable extent = along_axis(picked(corners, 1, 3 - axis), 0, 5) - start;
    const Variable cell = (is_centred ? extent : maximum(extent, 1)) / cells;
    const Variable wanted = ratio > 0 ? size_value(ratio, x.dtype()) : ceil(cell);
    const Variable range =
        ratio > 0 ? arange(ratio) : sized_range(reshape(maximum(max(cast(wanted, i64)), 1), {1}), "samples");
    const Variable sample = along_axis(cast(range, x.dtype()), 3 + axis, 5);
    const Variable count = maximum(wanted, 1);
    const Variable positions = start + along_axis(cast(arange(cells), x.dtype()), 1 + axis, 5) * cell +
                               (minimum(sample, count - 1) + 0.5) * cell / count;
    const Variable length = size_value(x.dim(2 + axis), x.dtype());
    const Variable counts =
        logical_and(logical_and(positions >= -1, positions <= length), averages ? sample < wanted : wanted > 0);
    Taps& taps =
        axes.emplace_back(taps_around(clip(positions, 0, length - 1), x.dim(2 + axis), "linear", Border::edge));
    for (Tap& tap : taps) tap.weight = where(counts, averages ? tap.weight / count : tap.weight, 0);
  }
  // ONNX's maximum is over the weighted corners, and not over the interpolated values.
  const Variable image = along_axis(images, 0, 5);
  const Variable y = averages ? sum(sampled(x, image, axes), {3, 4}) : max(sampled(x, image, axes, maximum), {3, 4});
  return {cast(channels_first(y), call.input(0).dtype())};
}

const Family family("Sampling and boxes", {{"AffineGrid", lower_affine_grid, 20},
                                           {"DeformConv", lower_deform_conv, 19, volumes_at_most},
                                           {"GridSample", lower_grid_sample, 16, volumes_at_most},
                                           {"RoiAlign", lower_roi_align, 10}});

}  // namespace
}  // namespace weft::onnx_import
