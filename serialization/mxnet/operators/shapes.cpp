// Operators that rearrange, cut, join and repeat, and those that make values from sizes.

#include <algorithm>
#include <cmath>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/lowering/resizing.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

// What the numbers of a new shape mean. In both sets -1 is the size that is left.
struct ShapeCodes {
  int64_t copy = 0;
  int64_t copy_rest = 0;
  int64_t merge = 0;
  int64_t split = 0;
  std::optional<int64_t> drop;
};

Dims decoded_shape(Dims from, Integers codes, const ShapeCodes& meaning, bool reverse) {
  if (reverse) {
    std::ranges::reverse(from);
    std::ranges::reverse(codes);
  }
  Dims to;
  size_t cursor = 0;
  const auto take = [&]() -> const Dim& {
    if (cursor >= from.size()) fail("the shape {} needs more axes than {}", codes, from);
    return from[cursor++];
  };
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == meaning.copy) {
      to.push_back(take());
    } else if (codes[i] == meaning.copy_rest) {
      while (cursor < from.size()) to.push_back(take());
    } else if (codes[i] == meaning.merge) {
      const Dim& first = take();
      to.push_back(first * take());
    } else if (codes[i] == meaning.split && i + 2 < codes.size()) {
      const Dim& whole = take();
      to.push_back(codes[i + 1] == -1 ? whole / codes[i + 2] : codes[i + 1]);
      to.push_back(codes[i + 2] == -1 ? whole / codes[i + 1] : codes[i + 2]);
      i += 2;
    } else if (codes[i] == meaning.drop) {
      take();
    } else {
      to.emplace_back(codes[i]);
      ++cursor;
    }
  }
  if (reverse) std::ranges::reverse(to);
  return to;
}

Variable reshape_by_codes(const Call& call) {
  const Variable& x = call[0];
  if (const Integers codes = call.integers("shape"); !codes.empty()) {
    constexpr ShapeCodes meaning = {.copy = 0, .copy_rest = -2, .merge = -3, .split = -4};
    return reshaped(x, decoded_shape(x.dims(), codes, meaning, call.flag("reverse")));
  }
  Dims dims;
  for (const int64_t size : call.integers("target_shape")) dims.emplace_back(size == 0 ? -1 : size);
  if (dims.empty()) fail("it has neither a shape nor a target_shape");
  if (call.flag("keep_highest")) dims[0] = x.dim(0);
  return reshaped(x, dims);
}

Variable numpy_reshape_by_codes(const Call& call) {
  constexpr ShapeCodes meaning = {.copy = -2, .copy_rest = -4, .merge = -5, .split = -6, .drop = -3};
  return reshaped(call[0], decoded_shape(call[0].dims(), call.integers("newshape"), meaning, call.flag("reverse")));
}

Variable numpy_reshape(const Call& call) {
  call.word("order", {"C"});
  const Integers sizes = call.integers("newshape");
  return reshaped(call[0], {sizes.begin(), sizes.end()});
}

Variable reshape_like(const Call& call) {
  const auto bound = [&](const char* key, size_t input, bool is_end) {
    const int64_t rank = std::ssize(call[input].dims());
    const int64_t given = call.integer(key, is_end ? rank : 0);
    if (given < -rank || given > rank) fail("{} is {}, which is outside {}", key, given, call[input].type());
    return static_cast<size_t>(given < 0 ? given + rank : given);
  };
  const size_t begin = bound("rhs_begin", 1, false);
  const Dims middle = dims_between(call[1].dims(), begin, std::max(begin, bound("rhs_end", 1, true)));
  const Dims before = dims_between(call[0].dims(), 0, bound("lhs_begin", 0, false));
  const Dims after = dims_between(call[0].dims(), bound("lhs_end", 0, true), call[0].rank());
  return reshaped(call[0], joined(joined(before, middle), after));
}

Variable flattened(const Call& call) { return as_rows(call[0]); }

Variable transposed(const Call& call) {
  Axes reversed = first_axes(call[0].rank());
  std::ranges::reverse(reversed);
  return transpose(call[0], call.integers("axes", reversed));
}

Variable swap_axes(const Call& call) {
  Axes axes = first_axes(call[0].rank());
  std::swap(axes[call.axis("dim1", 0)], axes[call.axis("dim2", 0)]);
  return transpose(call[0], axes);
}

Variable expand_dims(const Call& call) { return unsqueeze(call[0], call.integer("axis")); }

Variable squeezed(const Call& call) {
  Variable x = call[0];
  Axes axes = call.integers("axis");
  for (int64_t& axis : axes) axis = static_cast<int64_t>(normalize_axis(axis, x.rank()));
  for (int64_t axis = std::ssize(x.dims()); axis-- > 0;) {
    const bool is_removed = call.has("axis") ? std::ranges::count(axes, axis) > 0 : is_one(x.dim(axis));
    if (is_removed) x = squeeze(agreed(x, axis, 1), axis);
  }
  return x;
}

Variable joined_along(const Call& call, int64_t axis) { return concat(same_sized(call.inputs(), axis), axis); }
Variable concatenated(const Call& call) { return joined_along(call, call.axis("dim", 1)); }

Variable numpy_concatenated(const Call& call) {
  return joined_along(call, call.has("dim") ? call.axis("dim") : call.axis("axis"));
}

Variable stacked(const Call& call) { return stack(same_sized(call.inputs()), call.integer("axis", 0)); }

Variables squeezed_if_asked(const Call& call, Variables parts, int64_t axis) {
  if (!call.flag("squeeze_axis")) return parts;
  for (Variable& part : parts) part = squeeze(agreed(part, axis, 1), axis);
  return parts;
}

Variables equal_parts(const Call& call, int64_t count, int64_t axis) {
  const Dim whole = call.flag("squeeze_axis") ? count : call[0].dim(axis) / count * count;
  return squeezed_if_asked(call, chunk(agreed(call[0], axis, whole), count, axis), axis);
}

Results split_evenly(const Call& call) { return equal_parts(call, call.integer("num_outputs"), call.axis("axis", 1)); }

Results split_at(const Call& call) {
  const int64_t axis = call.axis("axis", 1);
  if (call.integer("sections", 0) > 0) return equal_parts(call, call.integer("sections"), axis);
  const Integers starts = call.integers("indices");
  Variables parts;
  for (size_t i = 0; i < starts.size(); ++i) {
    parts.push_back(slice(call[0], axis, starts[i], i + 1 < starts.size() ? starts[i + 1] : call[0].dim(axis)));
  }
  return squeezed_if_asked(call, parts, axis);
}

Variable padded(const Call& call) {
  Variable x = call[0];
  const Integers widths = call.each("pad_width", 2 * x.rank());
  const std::string_view mode = call.word("mode", {"constant", "edge", "reflect"});
  const auto border = mode == "edge" ? lowering::Border::edge : lowering::Border::reflect;
  for (int64_t axis = 0; axis < std::ssize(x.dims()); ++axis) {
    const int64_t before = widths[2 * axis];
    const int64_t after = widths[2 * axis + 1];
    x = mode == "constant" ? pad(x, axis, before, after, call.real("constant_value", 0))
                           : lowering::pad_border(x, axis, before, after, border);
  }
  return x;
}

Variable tiled(const Call& call) {
  const Integers counts = call.integers("reps");
  Variable x = call[0];
  while (x.rank() < counts.size()) x = unsqueeze(x, 0);
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto axis = static_cast<int64_t>(x.rank() - counts.size() + i);
    Dims dims = x.dims();
    dims[axis] = dims[axis] * counts[i];
    x = reshape(lowering::repeat_elements(unsqueeze(x, axis), axis, counts[i]), dims);
  }
  return x;
}

Variable repeated(const Call& call) {
  const Variable x = call.has("axis") ? call[0] : reshape(call[0], {-1});
  return lowering::repeat_elements(x, call.integer("axis", 0), call.integer("repeats"));
}

Variable reversed(const Call& call) {
  Variable x = call[0];
  for (const int64_t axis : call.integers("axis", first_axes(x.rank()))) x = flip(x, axis);
  return x;
}

Variable broadcast_agreeing(const Variable& x, const Dims& dims) { return broadcast(broadcastable_to(x, dims), dims); }

Variable broadcast_to(const Call& call) {
  Dims dims;
  for (const int64_t size : call.each("shape", call[0].rank())) {
    dims.push_back(size == 0 ? call[0].dims()[dims.size()] : size);
  }
  return broadcast_agreeing(call[0], dims);
}

Variable broadcast_axes(const Call& call) {
  Variable x = call[0];
  const Axes axes = call.integers("axis");
  const Integers sizes = call.each("size", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) x = lowering::repeat_elements(agreed(x, axes[i], 1), axes[i], sizes[i]);
  return x;
}

Variable broadcast_like(const Call& call) {
  const Axes axes = call.integers("lhs_axes");
  if (axes.empty()) return broadcast_agreeing(broadcasting({call[0], call[1]})[0], call[1].dims());
  const Axes others = call.each("rhs_axes", axes.size());
  Dims dims = call[0].dims();
  for (size_t i = 0; i < axes.size(); ++i) dims[normalize_axis(axes[i], dims.size())] = call[1].dim(others[i]);
  return broadcast_agreeing(call[0], dims);
}

// An unknown size is settled by the first reader that needs one.
Type stated_type(const Call& call) {
  Type type = {call.dtype("dtype", f32), {}};
  const int64_t unknown = call.dialect().has_numpy_shapes ? -1 : 0;
  for (const int64_t size : call.integers("shape")) type.dims.push_back(size == unknown ? Dim::open() : size);
  return type;
}

Variable zeros(const Call& call) { return full(stated_type(call), 0); }
Variable ones(const Call& call) { return full(stated_type(call), 1); }
Variable filled(const Call& call) { return full(stated_type(call), call.real("value")); }

Variable progression(const Call& call, double start, const Dim& count, DType dtype) {
  return cast(cast(arange(count) / call.integer("repeat", 1), f64) * call.real("step", 1) + start, dtype);
}

Variable range(const Call& call) {
  const double start = call.has("stop") ? call.real("start", 0) : 0;
  const double steps = std::ceil((call.real(call.has("stop") ? "stop" : "start") - start) / call.real("step", 1));
  if (!(steps >= 0 && steps <= INT32_MAX)) fail("its range has {} steps", steps);
  return progression(call, start, Dim(static_cast<int64_t>(steps)) * call.integer("repeat", 1),
                     call.dtype("dtype", f32));
}

Variable range_like(const Call& call) {
  const Dims dims = call.has("axis") ? Dims{call[0].dim(call.axis("axis"))} : call[0].dims();
  return reshape(progression(call, call.real("start", 0), element_count(dims), call[0].dtype()), dims);
}

Variable shape_array(const Call& call) {
  Variables sizes;
  for (const Dim& dim : call[0].dims()) sizes.push_back(size_value(dim));
  return stack(sizes);
}

}  // namespace

void add_shapes(Table& table) {
  table.add("Reshape reshape", {reshape_by_codes});
  table.add("_npx_reshape", {numpy_reshape_by_codes});
  table.add("_np_reshape _npi_reshape", {numpy_reshape});
  table.add("reshape_like _npx_reshape_like", {reshape_like});
  table.add("Flatten flatten _npx_batch_flatten", {flattened});
  table.add("transpose _np_transpose _npi_transpose", {transposed});
  table.add("SwapAxis swapaxes _npi_swapaxes", {swap_axes});
  table.add("expand_dims _npi_expand_dims", {expand_dims});
  table.add("squeeze _np_squeeze _npi_squeeze", {squeezed});
  table.add("Concat concat _rnn_param_concat _npi_rnn_param_concat", {concatenated});
  table.add("_npi_concatenate", {numpy_concatenated});
  table.add("stack _npi_stack", {stacked});
  table.add("SliceChannel split", {split_evenly});
  table.add("_split_v2 _npi_split", {split_at});
  table.add("Pad pad", {padded});
  table.add("tile _npi_tile", {tiled});
  table.add("repeat _npi_repeat", {repeated});
  table.add("reverse flip", {reversed});
  table.add("broadcast_to", {broadcast_to});
  table.add("broadcast_axis broadcast_axes", {broadcast_axes});
  table.add("broadcast_like _npx_broadcast_like", {broadcast_like});
  table.add("_zeros _npi_zeros", {zeros});
  table.add("_ones _npi_ones", {ones});
  table.add("_full _npi_full", {filled});
  table.add("_arange _npi_arange", {range});
  table.add("_contrib_arange_like _npx_arange_like", {range_like});
  table.add("shape_array _npx_shape_array", {shape_array});
}

}  // namespace weft::mxnet
