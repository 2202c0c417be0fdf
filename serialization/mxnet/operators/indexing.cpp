// Operators that select: by range, by index, by rank and by the lengths of sequences. Indices are often floats.

#include "weft/graph/ops/indexing.h"

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/mxnet/sizes.h"
#include "weft/serialization/mxnet/table.h"

namespace weft::mxnet {
namespace {

using Bound = std::optional<int64_t>;

// As Python's x[begin:end:step].
Variable python_slice(const Variable& x, int64_t axis, Bound begin, Bound end, int64_t step) {
  if (step < 0) {
    // Position p is position -1 - p of the reversed axis.
    const auto mirrored = [](Bound bound) { return bound ? Bound(~*bound) : bound; };
    return python_slice(flip(x, axis), axis, mirrored(begin), mirrored(end), (0 - Dim(step)).value());
  }
  const Dim& size = x.dim(axis);
  const auto inside = [&](int64_t bound) { return bound < 0 ? max_of(size + bound, 0) : min_of(bound, size); };
  const Dim first = begin.value_or(0) == 0 ? 0 : inside(*begin);
  return slice(x, axis, first, end ? max_of(inside(*end), first) : size, step);
}

Variable sliced(const Call& call) {
  const std::vector<Bound> begins = call.optional_integers("begin");
  const std::vector<Bound> ends = call.optional_integers("end");
  std::vector<Bound> steps = call.optional_integers("step");
  if (ends.size() != begins.size()) fail("it has {} begins but {} ends", begins.size(), ends.size());
  steps.resize(begins.size());
  Variable x = call[0];
  for (int64_t axis = 0; axis < std::ssize(begins); ++axis) {
    x = python_slice(x, axis, begins[axis], ends[axis], steps[axis].value_or(1));
  }
  return x;
}

Variable slice_axis(const Call& call) {
  const int64_t axis = call.axis("axis");
  return slice(call[0], axis, call.integer("begin", 0), call.has("end") ? call.integer("end") : call[0].dim(axis));
}

Variable slice_like(const Call& call) {
  Variable x = call[0];
  if (call.integers("axes").empty()) expect_rank(call[1], x.rank(), "the second input");
  for (const int64_t given : call.integers("axes", first_axes(x.rank()))) {
    const auto axis = static_cast<int64_t>(normalize_axis(given, x.rank()));
    x = slice(x, axis, 0, call[1].dim(axis));
  }
  return x;
}

Variable cropped(const Call& call) {
  for (const Variable& input : call.inputs()) expect_rank(input, 4, "each input");
  Variable x = call[0];
  for (const int64_t axis : {2, 3}) {
    const Dim size = call.inputs().size() > 1 ? call[1].dim(axis) : call.each("h_w", 2)[axis - 2];
    const Dim start = call.flag("center_crop") ? (x.dim(axis) - size) / 2 : call.each("offset", 2, 0)[axis - 2];
    if (is_negative(start)) fail("cannot crop {} to a size of {} from {}", x.type(), size, start);
    x = slice(x, axis, start, start + size);
  }
  return x;
}

Variable indices_into(const Call& call, const Variable& indices, const Dim& size) {
  const std::string_view mode = call.word("mode", {"clip", "wrap", "raise"});
  const auto border = mode == "clip" ? lowering::Border::edge : lowering::Border::wrap;
  const Variable given = cast(indices, i64);
  return mode == "raise" ? where(given < 0, given + size_value(size), given)
                         : lowering::positions_inside(given, size, border);
}

Variable embedding(const Call& call) {
  const Variable table = agreed(call[1], {call.integer("input_dim"), call.integer("output_dim")});
  return gather(table, indices_into(call, call[0], table.dim(0)));
}

Variable take(const Call& call) {
  const int64_t axis = call.axis("axis", 0);
  return gather(call[0], indices_into(call, call[1], call[0].dim(axis)), axis);
}

Variable pick(const Call& call) {
  const int64_t axis = call.axis("axis", -1);
  Dims dims = call[0].dims();
  dims[axis] = 1;
  const Variable indices = agreed(call[1].rank() < dims.size() ? unsqueeze(call[1], axis) : call[1], dims);
  const Variable y = take_along_axis(call[0], indices_into(call, indices, call[0].dim(axis)), axis);
  return call.flag("keepdims") ? y : squeeze(y, axis);
}

// The first axis of the indices runs over the leading axes of x.
Variable gather_nd(const Call& call) {
  const Variable& x = call[0];
  const int64_t count = call[1].dim(0).value();
  if (count < 1 || count > std::ssize(x.dims())) fail("cannot index {} by {}", x.type(), call[1].type());
  const Variables coordinates = chunk(cast(call[1], i64), count, 0);
  Variable position = scalar(0, i64);
  for (int64_t axis = 0; axis < count; ++axis) {
    const Variable size = size_value(x.dim(axis));
    const Variable given = squeeze(coordinates[axis], 0);
    position = position * size + checked_indices(where(given < 0, given + size, given), x.dim(axis));
  }
  return gather(reshape(x, joined({-1}, dims_between(x.dims(), count, x.rank()))), position);
}

// An index outside the depth gives a row with nothing on.
Variable one_hot_rows(const Call& call) {
  const DType dtype = call.dtype("dtype", f32);
  const Variable is_on = equal(unsqueeze(cast(call[0], i64), -1), arange(call.integer("depth")));
  return where(is_on, scalar(call.real("on_value", 1), dtype), scalar(call.real("off_value", 0), dtype));
}

Variable choose(const Call& call) {
  const Variable holds = cast(call[0], boolean);
  if (holds.rank() == 1 && call[1].rank() > 1) {
    const Variables x = same_sized({call[1], call[2]});
    return where(lowering::along_axis(agreed(holds, 0, x[0].dim(0)), 0, x[0].rank()), x[0], x[1]);
  }
  const Variables x = same_sized({holds, call[1], call[2]});
  return where(x[0], x[1], x[2]);
}

Variable numpy_choose(const Call& call) {
  const Variables x = broadcasting({cast(call[0], boolean), call[1], call[2]});
  return where(x[0], x[1], x[2]);
}

template <Variable (*find)(const Operand& x, int64_t axis, bool keep_dims)>
Variable numpy_extreme(const Call& call) {
  if (call.has("axis")) return find(call[0], call.axis("axis"), call.flag("keepdims"));
  return reshape(find(reshape(call[0], {-1}), 0, false), Dims(call.flag("keepdims") ? call[0].rank() : 0, 1));
}

template <Variable (*find)(const Operand& x, int64_t axis, bool keep_dims)>
Variable extreme(const Call& call) {
  return cast(numpy_extreme<find>(call), call[0].dtype());
}

Variable greatest_channel(const Call& call) { return cast(argmax(call[0], 1), call[0].dtype()); }

// The axis is the last by default, and "None" flattens.
struct Ranking {
  explicit Ranking(const Call& call, bool ascends_by_default)
      : x(call.is_none("axis") ? reshape(call[0], {-1}) : call[0]),
        axis(static_cast<int64_t>(normalize_axis(call.integer("axis", -1), x.rank()))),
        order(call.flag("is_ascend", ascends_by_default) ? Order::ascending : Order::descending) {}

  Variable x;
  int64_t axis;
  Order order;
};

Variable sorted(const Call& call) {
  const auto [x, axis, order] = Ranking(call, true);
  return sort(x, axis, order);
}

Variable sorting_indices(const Call& call) {
  const auto [x, axis, order] = Ranking(call, true);
  return cast(argsort(x, axis, order), call.dtype("dtype", f32));
}

Results top(const Call& call) {
  const auto [x, axis, order] = Ranking(call, false);
  const Dim count = call.integer("k", 1) > 0 ? call.integer("k", 1) : x.dim(axis);
  const std::string_view form = call.word("ret_typ", {"indices", "value", "mask", "both"});
  if (form == "mask") {
    const Variable rank = argsort(argsort(x, axis, order), axis);
    return reshape(cast(rank < size_value(count), x.dtype()), call[0].dims());
  }
  const Variable indices =
      order == Order::descending ? top_k(x, count, axis).indices : slice(argsort(x, axis), axis, 0, count);
  const Variables both = {take_along_axis(x, indices, axis), cast(indices, call.dtype("dtype", f32))};
  return form == "both" ? both : Variables{both[form == "value" ? 0 : 1]};
}

// Time is axis 0 or 1, and the batch is the other.
int64_t time_axis(const Call& call) {
  expect_min_rank(call[0], 2, "the input");
  return call.word("axis", {"0", "1"}) == "1" ? 1 : 0;
}

// `values` along one axis of the input, with size 1 on all the others.
Variable along(const Call& call, int64_t axis, const Variable& values) {
  Dims dims(call[0].rank(), 1);
  dims[axis] = call[0].dim(axis);
  return reshape(agreed(values, {dims[axis]}), dims);
}

Variable steps_of(const Call& call) { return along(call, time_axis(call), arange(call[0].dim(time_axis(call)))); }
Variable lengths_of(const Call& call) { return along(call, 1 - time_axis(call), cast(call[1], i64)); }

Variable sequence_mask(const Call& call) {
  if (!call.flag("use_sequence_length")) return call[0];
  return where(steps_of(call) < lengths_of(call), call[0], scalar(call.real("value", 0), call[0].dtype()));
}

Variable sequence_last(const Call& call) {
  const int64_t axis = time_axis(call);
  if (!call.flag("use_sequence_length")) return squeeze(slice(call[0], axis, -1, call[0].dim(axis)), axis);
  return squeeze(take_along_axis(call[0], lengths_of(call) - 1, axis), axis);
}

Variable sequence_reverse(const Call& call) {
  if (!call.flag("use_sequence_length")) return flip(call[0], time_axis(call));
  const Variable steps = steps_of(call);
  const Variable lengths = lengths_of(call);
  return take_along_axis(call[0], where(steps < lengths, lengths - 1 - steps, steps), time_axis(call));
}

}  // namespace

void add_indexing(Table& table) {
  table.add("slice crop _npx_slice _npi_slice", {sliced});
  table.add("slice_axis", {slice_axis});
  table.add("slice_like _npx_slice_like", {slice_like});
  table.add("Crop", {cropped});
  table.add("Embedding _contrib_SparseEmbedding _npx_embedding", {embedding, "iw"});
  table.add("take _npi_take", {take, "xi"});
  table.add("pick choose_element_0index _npx_pick", {pick, "xi"});
  table.add("gather_nd _npi_gather_nd _npx_gather_nd", {gather_nd, "xi"});
  table.add("one_hot _npx_one_hot", {one_hot_rows, "i"});
  table.add("where", {choose, "i"});
  table.add("_npi_where", {numpy_choose, "i"});
  table.add("argmax", {extreme<argmax>});
  table.add("argmin", {extreme<argmin>});
  table.add("_npi_argmax", {numpy_extreme<argmax>});
  table.add("_npi_argmin", {numpy_extreme<argmin>});
  table.add("argmax_channel", {greatest_channel});
  table.add("sort _npi_sort", {sorted});
  table.add("argsort _npi_argsort", {sorting_indices});
  table.add("topk _npx_topk", {top});
  table.add("SequenceMask _npx_sequence_mask", {sequence_mask, "xi"});
  table.add("SequenceLast _npx_sequence_last", {sequence_last, "xi"});
  table.add("SequenceReverse _npx_sequence_reverse", {sequence_reverse, "xi"});
}

}  // namespace weft::mxnet
