// Operators that rearrange, pick and place the elements of each sample.

#include <algorithm>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/cntk/call.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"

namespace weft::cntk {
namespace {

// As many as a recurrent cell has gates, at most.
constexpr int64_t max_chunks = 4;

// Some operators take an axis beyond the rank, and add axes of size 1 up to it.
size_t rank_holding(const Axis& axis, size_t rank) {
  return axis.index == Axis::end ? rank + 1 : std::max<int64_t>(axis.index + 1, static_cast<int64_t>(rank));
}

Results reshape_range(const Call& call) {
  const Dims dims = call[0].sample_dims();
  const int64_t rank = std::ssize(dims);
  const auto place = [&](std::string_view key, int64_t absent) {
    const Item* axis = call.attributes.find(key);
    const int64_t index = axis == nullptr ? absent : axis->axis().index;
    return index == Axis::end ? 0 : index < 0 ? -index : rank - index;
  };
  const int64_t first = place("endAxis", rank);
  const int64_t end = place("beginAxis", 0);
  if (first < 0 || first > end || end > rank) fail("its range of axes is not inside a sample of {}", dims);

  const Sizes& sizes = call.attributes["newShape"].sizes();
  Dims replacement(sizes.rbegin(), sizes.rend());
  if (const auto open = std::ranges::find_if(replacement, is_negative); open != replacement.end()) {
    *open = 1;
    const int64_t given = std::ranges::any_of(replacement, is_negative) ? 0 : element_count(replacement).value();
    if (given == 0) fail("expected positive sizes and at most one open one, but got {}", sizes);
    *open = element_count(dims_between(dims, first, end)) / given;
  }
  return {call[0].reshaped(joined(joined(dims_between(dims, 0, first), replacement), dims_between(dims, end, rank)))};
}

// The items of the list `key` + "Vec", or else the one item `key`.
std::vector<Item> one_or_more(const Item& attributes, const std::string& key) {
  const Item* list = attributes.find(key + "Vec");
  if (list != nullptr) return list->items();
  const Item* one = attributes.find(key);
  return one == nullptr ? std::vector<Item>() : std::vector{*one};
}

Results squeeze_axes(const Call& call) {
  Dims dims = call[0].sample_dims();
  const std::vector<Item> axes = one_or_more(call.attributes, "axis");
  if (axes.empty() || axes[0].axis().index == Axis::all_static) {
    std::erase_if(dims, is_one);
    return {call[0].reshaped(dims)};
  }
  for (const Item& axis : axes) dims.end()[from_end(axis.axis().index, dims.size())] = -1;
  std::erase_if(dims, is_negative);
  return {call[0].reshaped(dims)};
}

Results transpose_axes(const Call& call) {
  if (const Item* order = call.attributes.find("axisVec")) {
    const Samples& x = call[0];
    Axes permutation = first_axes(x.data.rank());
    if (order->items().size() != x.rank()) fail("expected an order of {} axes", x.rank());
    auto place = permutation.rbegin();
    for (const Item& axis : order->items()) *place++ = from_end(axis.axis().index, x.rank());
    return {x.with(transpose(x.data, permutation))};
  }
  const size_t rank = call[0].rank();
  const Axis& a = call.attributes["axis1"].axis();
  const Axis& b = call.attributes["axis2"].axis();
  const Samples x = call[0].at_rank(rank_holding(a, rank_holding(b, rank)));
  const auto place = [&](const Axis& axis) { return from_end(axis.index, axis.index < 0 ? rank : x.rank()); };
  Axes permutation = first_axes(x.data.rank());
  std::swap(permutation.end()[place(a)], permutation.end()[place(b)]);
  return {x.with(transpose(x.data, permutation))};
}

// The slices that take a cell's gates apart become one split, whose gradient is one concatenation.
Variable slice_or_chunk(const Call& call, const Variable& x, int64_t axis, const Dim& begin, const Dim& end) {
  const int64_t length = x.dim(axis).known().value_or(0);
  const int64_t size = (end - begin).known().value_or(0);
  const int64_t start = begin.known().value_or(-1);
  if (size < 1 || start < 0 || start >= length || length % size != 0 || start % size != 0 ||
      length / size > max_chunks || length == size) {
    return slice(x, axis, begin, end);
  }
  Variables& parts = call.lowering.notes.chunks[x][{axis, size}];
  if (parts.empty()) parts = chunk(x, length / size, axis);
  return parts[start / size];
}

Results slice_axes(const Call& call) {
  const std::vector<Item> axes = one_or_more(call.attributes, "axis");
  const std::vector<Item> begins = one_or_more(call.attributes, "beginIndex");
  const std::vector<Item> ends = one_or_more(call.attributes, "endIndex");
  const std::vector<Item> strides = one_or_more(call.attributes, "sliceStrides");
  if (axes.empty() || begins.size() != axes.size() || ends.size() != axes.size() ||
      (!strides.empty() && strides.size() != axes.size())) {
    fail("expected a begin, an end and any stride for each of its {} axes", axes.size());
  }
  Variable x = call[0].data;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_end(axes[i].axis().index, call[0].rank());
    const Dim length = x.dim(axis);
    const Dim begin = begins[i].integer() < 0 ? length + begins[i].integer() : begins[i].integer();
    const Dim end = ends[i].integer() <= 0 ? length + ends[i].integer() : ends[i].integer();
    if (is_negative(begin) || is_negative(end)) fail("its range is not inside an axis of size {}", length);
    x = slice_or_chunk(call, x, axis, begin, end);
    const int64_t stride = strides.empty() ? 1 : strides[i].integer();
    if (stride < 0) x = flip(x, axis);
    x = slice(x, axis, 0, x.dim(axis), (stride < 0 ? 0 - Dim(stride) : Dim(stride)).value());
  }
  return {call[0].with(x)};
}

Results splice(const Call& call) {
  size_t rank = 0;
  for (const Samples& part : call.operands) rank = std::max(rank, part.rank());
  const Axis& along = call.attributes["axis"].axis();
  rank = rank_holding(along, rank);
  Results parts;
  for (const Samples& part : call.operands) parts.push_back(part.at_rank(rank));
  const int64_t axis = from_end(along.index == Axis::end ? -1 : along.index, rank);
  parts = aligned(parts, axis);

  const auto resized = [&](Dims dims, const Dim& size) {
    dims.end()[axis] = size;
    return dims;
  };
  Dims shared;
  for (const Samples& part : parts) shared = broadcast_dims(shared, resized(part.data.dims(), 1));
  Variables pieces;
  for (const Samples& part : parts) pieces.push_back(broadcast(part.data, resized(shared, part.data.dim(axis))));
  return {{concat(pieces, axis), shared.size() > rank}};
}

Results pad_axes(const Call& call) {
  const Sizes head = call.attributes["paddingHead"].integers();
  const Sizes foot = call.attributes["paddingFoot"].integers();
  const int64_t mode = call.attributes["paddingMode"].integer();
  if (head.size() != call[0].rank() || foot.size() != head.size() || mode < 0 || mode > 2) {
    fail("expected amounts for {} axes and a mode of 0 to 2, but got {}, {} and {}", call[0].rank(), head, foot, mode);
  }
  const auto border = mode == 1 ? lowering::Border::reflect : lowering::Border::symmetric;
  Variable x = call[0].data;
  for (int64_t i = 0; i < std::ssize(head); ++i) {
    if (head[i] == 0 && foot[i] == 0) continue;
    x = mode == 0 ? pad(x, -1 - i, head[i], foot[i], call.attributes["paddingConstantValue"].number())
                  : lowering::pad_border(x, -1 - i, head[i], foot[i], border);
  }
  return {call[0].with(x)};
}

// An index that is no class gives zeros.
Results one_hot_along(const Call& call) {
  const int64_t axis = call.axis("onehotAxis", call[0].rank() + 1);
  const Variable indices = as_indices(floor(call[0].data));
  const Variable classes = arange(call.attributes["numClass"].integer());
  const Variable y =
      cast(equal(unsqueeze(indices, axis), lowering::along_axis(classes, axis, indices.rank() + 1)), call.dtype());
  if (axis == -1) call.lowering.notes.one_hot_indices[y] = indices;
  return {call[0].with(y)};
}

Results gather_entries(const Call& call) {
  const Samples& table = call[1];
  if (table.rank() == 0) fail("expected a table with an axis, but got {}", table.data.type());
  const Samples indices = call[0].with(as_indices(call[0].data));
  if (!indices.has_rows || !table.has_rows) {
    return {{gather(table.data, indices.data, table.has_rows ? 1 : 0), indices.has_rows || table.has_rows}};
  }
  const Dims entry = dims_between(table.data.dims(), 2, table.data.rank());
  const Samples wanted = indices.reshaped({element_count(indices.sample_dims())}).laid_over(table);
  const Variable places = wanted.reshaped(joined(wanted.sample_dims(), Dims(entry.size(), 1))).data;
  return {table.with(take_along_axis(table.data, places, 1)).reshaped(joined(indices.sample_dims(), entry))};
}

Results top_items(const Call& call) {
  const TopK best = top_k(call[0].at_rank(1).data, call.attributes["numItems"].integer());
  Results results = {call[0].with(best.values), call[0].with(cast(best.indices, call.dtype()))};
  if (call[0].rank() > 0) return results;
  return {results[0].reshaped({}), results[1].reshaped({})};
}

Results eye_like(const Call& call) {
  const Variable& x = call[0].data;
  expect_rank(x, 2, "x, with its batch axis,");
  return {call[0].with(cast(equal(unsqueeze(arange(x.dim(0)), 1), arange(x.dim(1))), x.dtype()))};
}

Results to_batch(const Call& call) {
  if (call[0].has_rows || call[0].rank() == 0) fail("expected a static axis and no dynamic one");
  return {{call[0].data, true}};
}

Results unpack_batch(const Call& call) {
  if (!call[0].has_rows || call[0].is_sequence()) fail("expected a batch axis and no sequence axis");
  return {{call[0].data, false}};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Reshape", 1, 1, reshape_range}, {"Squeeze", 1, 1, squeeze_axes},      {"TransposeAxes", 1, 1, transpose_axes},
      {"Slice", 1, 1, slice_axes},      {"Splice", 1, Operator::any, splice}, {"Pad", 1, 1, pad_axes},
      {"OneHot", 1, 1, one_hot_along},  {"Gather", 2, 2, gather_entries},     {"TopK", 1, 1, top_items},
      {"EyeLikeOp", 1, 1, eye_like},    {"ToBatch", 1, 1, to_batch},          {"UnpackBatch", 1, 1, unpack_batch},
  };
}

}  // namespace weft::cntk
