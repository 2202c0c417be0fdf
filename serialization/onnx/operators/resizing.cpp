// Resize and its predecessor, and trading channels for pixels.

#include "weft/serialization/lowering/resizing.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// What becomes of one axis. Positions are worked out in float32, whose rounding decides ties as in ONNX Runtime.
struct Stretch {
  int64_t axis = 0;
  Dim from;
  Dim to;
  Variable scale;       // A scalar, which need not be `to / from`.
  bool is_exact;        // Whether it is known to be.
  Variable crop_start;  // Scalars, as shares of the axis, for tf_crop_and_resize alone.
  Variable crop_end;
};

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view nearest;  // Empty before opset 11.
  double cubic_slope = 0;
  bool skips_outside = false;
  bool antialiases = false;
  double fill = 0;
};

// `floor(length * scale)`. For a symbolic length, the scale counts as the simplest fraction that rounds to it.
Dim scaled_length(const Dim& length, double scale) {
  constexpr int64_t finest = int64_t{1} << 24;
  if (!(scale > 0 && scale <= finest)) fail("expected a scale above 0 and up to {}, but got {}", finest, scale);
  const auto single = static_cast<float>(scale);
  if (const auto known = length.known(); known && *known <= finest) {
    return static_cast<int64_t>(static_cast<float>(*known) * single);
  }
  for (int denominator = 1; denominator <= 4096; ++denominator) {
    const double numerator = std::round(scale * denominator);
    if (static_cast<float>(numerator / denominator) == single) return length * std::llround(numerator) / denominator;
  }
  return length * std::llround(scale * finest) / finest;
}

std::vector<Stretch> by_scales(const Variable& x, const Axes& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("expected {} scales, but got {}", axes.size(), scales);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& from = x.dim(axes[i]);
    const Dim to = scaled_length(from, scales[i]);
    const bool is_exact = from.known() ? static_cast<float>(from.value()) * static_cast<float>(scales[i]) ==
                                             static_cast<float>(to.value())
                                       : scales[i] == std::floor(scales[i]);
    stretches.push_back({axes[i], from, to, scalar(scales[i]), is_exact});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(const Variable& x, const Axes& axes, const Dims& sizes, std::string_view policy) {
  if (sizes.size() != axes.size() || std::ranges::any_of(sizes, is_negative)) {
    fail("expected {} sizes of 0 or more, but got {}", axes.size(), sizes);
  }
  std::vector<Stretch> wanted;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& from = x.dim(axes[i]);
    wanted.push_back({axes[i], from, sizes[i], size_value(sizes[i], f32) / size_value(from, f32), true});
  }
  if (policy == "stretch") return wanted;
  // All axes take the least, or the greatest, of the scales, and round their lengths to the nearest.
  const bool takes_least = policy == "not_larger";
  std::vector<Stretch> stretches = wanted;
  for (Stretch& stretch : stretches) {
    stretch.is_exact = false;
    for (const Stretch& other : wanted) {
      if (other.axis == stretch.axis) continue;
      const Dim length = (other.to * stretch.from * 2 + other.from) / (other.from * 2);
      stretch.to = takes_least ? min_of(stretch.to, length) : max_of(stretch.to, length);
      stretch.scale = takes_least ? minimum(stretch.scale, other.scale) : maximum(stretch.scale, other.scale);
    }
  }
  return stretches;
}

// Where each element of the result lies in the source.
Variable source_positions(const Stretch& stretch, std::string_view coordinates) {
  const Variable index = cast(arange(stretch.to), f32);
  const Variable from = size_value(stretch.from, f32);
  const Variable to = size_value(stretch.to, f32);
  if (coordinates == "asymmetric") return index / stretch.scale;
  if (coordinates == "align_corners") return index * (from - 1) / maximum(to - 1, 1);
  if (coordinates == "tf_half_pixel_for_nn") return (index + 0.5) / stretch.scale;
  if (stretch.crop_start) {
    const Variable extent = (stretch.crop_end - stretch.crop_start) * (from - 1);
    return stretch.crop_start * (from - 1) + where(to > 1, index * extent / maximum(to - 1, 1), extent * 0.5);
  }
  const Variable centres = (index + 0.5) / stretch.scale - 0.5;
  if (coordinates == "pytorch_half_pixel") return where(to > 1, centres, 0);
  return coordinates == "half_pixel" ? centres : centres + from * 0.5 * (1 - to / (stretch.scale * from));
}

Variable nearest_elements(const Variable& positions, const Stretch& stretch, std::string_view rule) {
  if (rule.empty()) return where(stretch.scale < 1, ceil(positions), floor(positions));
  if (rule == "floor") return floor(positions);
  if (rule == "ceil") return ceil(positions);
  return rule == "round_prefer_floor" ? ceil(positions - 0.5) : floor(positions + 0.5);
}

// Whether enlarging by a whole factor just repeats each element.
bool repeats(const Method& method) {
  if (method.mode != "nearest") return false;
  if (method.coordinates == "asymmetric") return method.nearest.empty() || method.nearest == "floor";
  return method.coordinates == "half_pixel" && method.nearest.starts_with("round");
}

lowering::Filter filter_for(const Stretch& stretch, const Method& method) {
  lowering::Filter plain =
      method.mode == "cubic" ? lowering::cubic_filter(method.cubic_slope) : lowering::linear_filter();
  if (!method.antialiases) return plain;
  // Shrinking widens the filter by 1 / scale, which is at most `from / (to - 1 / 2)`.
  const Dim reach = (plain.radius * stretch.from * 2 - 1) / max_of(stretch.to * 2 - 1, 1) + 1;
  return {max_of(reach, plain.radius), [plain, narrowing = minimum(stretch.scale, 1)](const Variable& distance) {
            return plain.weight(distance * narrowing);
          }};
}

Variable stretched(const Variable& x, int64_t axis, const Stretch& stretch, const Method& method) {
  if (repeats(method) && stretch.is_exact && stretch.from != 0) {
    const Dim factor = stretch.to / stretch.from;
    if (factor.known() && factor * stretch.from == stretch.to) return lowering::repeat_elements(x, axis, factor);
  }
  const Variable positions = source_positions(stretch, method.coordinates);
  if (method.mode != "nearest") {
    return lowering::interpolate(x, axis, positions, filter_for(stretch, method),
                                 {.skips_outside = method.skips_outside, .normalizes = method.antialiases});
  }
  const Variable nearest = cast(nearest_elements(positions, stretch, method.nearest), i64);
  return gather(x, lowering::positions_inside(nearest, stretch.from, lowering::Border::edge), axis);
}

Variable resized(const Variable& x, const std::vector<Stretch>& stretches, const Method& method) {
  // With the channels last, as convolutions have them, each element that is picked is a run of adjacent numbers.
  const bool is_image = x.rank() >= 4;
  const auto place_of = [&](int64_t axis) { return !is_image || axis == 0 ? axis : axis == 1 ? -1 : axis - 1; };
  const bool rounds = method.mode != "nearest" && !is_floating(x.dtype());
  Variable y = is_image ? channels_last(x) : x;
  if (method.mode != "nearest") y = rounds ? cast(y, size_of(x.dtype()) < 4 ? f32 : f64) : widen(y);
  // The last pass, which in enlarging is the largest, then moves whole rows.
  for (const Stretch& stretch : std::views::reverse(stretches)) {
    if (stretch.is_exact && stretch.from == stretch.to && !stretch.crop_start) continue;
    y = stretched(y, place_of(stretch.axis), stretch, method);
  }
  for (const Stretch& stretch : stretches) {
    if (!stretch.crop_start) continue;
    const Variable positions = source_positions(stretch, method.coordinates);
    const Variable is_inside = logical_and(positions >= 0, positions <= size_value(stretch.from - 1, f32));
    y = where(lowering::along_axis(is_inside, place_of(stretch.axis), y.rank()), y, cast(method.fill, y.dtype()));
  }
  y = cast(rounds ? round(y) : y, x.dtype());
  return is_image ? channels_first(y) : y;
}

Variables lower_upsample(Call& call) {
  const Variable x = call.input(0);
  const std::vector<double> scales = call.opset() < 9 ? call.reals("scales") : call.fixed_reals(1);
  return {
      resized(x, by_scales(x, first_axes(x.rank()), scales), {call.choice("mode", {"nearest", "linear", "bilinear"})})};
}

Method read_method(Call& call) {
  return {call.choice("mode", {"nearest", "linear", "cubic"}),
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          call.real("cubic_coeff_a", -0.75),
          call.flag("exclude_outside"),
          call.flag("antialias"),
          call.real("extrapolation_value", 0)};
}

Axes read_axes(Call& call, const Variable& x) {
  Axes axes = call.integers("axes");
  expect_distinct(axes, x.rank());
  for (int64_t& axis : axes) axis = axis_in(x, axis);
  return axes.empty() ? first_axes(x.rank()) : axes;
}

// Before opset 13, an input that is not used is an empty tensor.
bool has_elements(Call& call, size_t index) {
  return call.has_input(index) && element_count(call.input(index).dims()) != 0;
}

Variables lower_resize(Call& call) {
  if (call.opset() < 11) return lower_upsample(call);
  Variable x = call.input(0);
  const Method method = read_method(call);
  const Axes axes = read_axes(call, x);
  const std::string_view policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_scales = has_elements(call, 2);
  if (has_scales == has_elements(call, 3)) fail("expected either scales or sizes");

  std::vector<Stretch> stretches;
  if (has_scales) {
    stretches = by_scales(x, axes, call.fixed_reals(2));
    // ONNX 1.21 lines the corner up with the fractional length, and ONNX Runtime with the whole one.
    if (method.coordinates == "align_corners" && !std::ranges::all_of(stretches, &Stretch::is_exact)) {
      fail("align_corners is ambiguous for the scales {}, which may give fractional lengths; give sizes instead",
           call.fixed_reals(2));
    }
  } else {
    const Dims sizes = call.sizes(3);
    // A batch size that was written into the sizes must not resample a batch of another size.
    if (x.rank() >= 4 && axes[0] == 0 && !x.dim(0).known() && !sizes.empty()) x = conformed(x, 0, sizes[0]);
    stretches = by_sizes(x, axes, sizes, policy);
  }
  if (method.coordinates == "tf_crop_and_resize") {
    const Variable region = cast(stop_gradient(conformed(call.input(1), {2 * axes.size()})), f32);
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      stretches[i].crop_start = picked(region, 0, i);
      stretches[i].crop_end = picked(region, 0, std::ssize(axes) + i);
    }
  } else {
    call.ignore_input(1);  // No other mode crops.
  }
  return {resized(x, stretches, method)};
}

template <Variable (*rearrange)(const Variable&, int64_t, lowering::DepthOrder)>
Variables rearranged(Call& call) {
  const bool is_crd = call.choice("mode", {"DCR", "CRD"}) == "CRD";
  return {rearrange(call.input(0), call.integer("blocksize"),
                    is_crd ? lowering::DepthOrder::channels_first : lowering::DepthOrder::blocks_first)};
}

const Family family("Resizing",
                    {{"DepthToSpace", rearranged<lowering::depth_to_space>},
                     {"Resize", lower_resize, 10,
                      "Scales that the run computes; with `align_corners`, scales that may give a fractional length"},
                     {"SpaceToDepth", rearranged<lowering::space_to_depth>},
                     {"Upsample", lower_upsample, 7, "Scales that the run computes"}});

}  // namespace
}  // namespace weft::onnx_import
