// Operators that keep as many elements as the data decides.

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/patterns.h"
#include "weft/serialization/onnx/scope.h"
#include "weft/serialization/onnx/table.h"

namespace weft::onnx_import {
namespace {

// Unique sorts once for each element of a slice.
constexpr int64_t max_slice_elements = 1024;

Variable flattened(const Variable& x) { return reshape(x, {element_count(x.dims())}); }

// The positions at which the bool vector `mask` holds.
Variable true_positions(Call& call, const Variable& mask) {
  if (const std::optional<Tensor> known = call.scope().sizes().known(mask)) {
    const std::vector<uint8_t> holds = known->cast(u8).to_vector<uint8_t>();
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < std::ssize(holds); ++i) {
      if (holds[i] != 0) positions.push_back(i);
    }
    return constant(Tensor::from({std::ssize(positions)}, positions));
  }
  const Dim& size = mask.dim(0);
  const Variable counts = cumsum(cast(mask, i64));
  // The rest go to a spare place at the end.
  const Variable packed = scatter_into_zeros(arange(size), where(mask, counts - 1, size_value(size)), 0, size + 1);
  return gather(packed, sized_range(pad(counts, 0, 1, 0), "count"));
}

Variables lower_non_zero(Call& call) {
  const Variable x = call.input(0);
  // Before there was Range, PyTorch counted with the nonzeros of ones.
  const bool is_full = literal_of(unnamed(x)).value_or(0) != 0;
  Variable rest = is_full ? arange(element_count(x.dims())) : true_positions(call, flattened(cast(x, boolean)));
  if (x.rank() == 0) return {broadcast(rest, {0, rest.dim(0)})};
  Variables coordinates(x.rank());
  for (size_t axis = x.rank() - 1; axis > 0; --axis) {
    coordinates[axis] = remainder(rest, size_value(x.dims()[axis]));
    rest = rest / size_value(x.dims()[axis]);
  }
  coordinates[0] = rest;
  return {stack(coordinates)};
}

Variables lower_compress(Call& call) {
  const Variable x = call.has("axis") ? call.input(0) : flattened(call.input(0));
  const Variable mask = call.input(1);
  expect_rank(mask, 1, "the condition");
  expect_dtype(mask, boolean, "the condition");
  return {gather(x, true_positions(call, mask), call.integer("axis", 0))};
}

// The stable order of the rows of `x` [n, w], compared element by element.
Variable order_of_rows(const Variable& x) {
  if (x.dim(1).known().value_or(max_slice_elements + 1) > max_slice_elements) {
    fail("expected slices of a fixed size of up to {} elements, but got {}", max_slice_elements, x.dim(1));
  }
  Variable order = arange(x.dim(0));
  for (int64_t column = x.dim(1).value(); column-- > 0;) {
    order = gather(order, argsort(gather(flattened(slice(x, 1, column, column + 1)), order)));
  }
  return order;
}

Variables lower_unique(Call& call) {
  const Variable x = call.has("axis") ? call.input(0) : flattened(call.input(0));
  const int64_t axis = call.integer("axis", 0);
  const Variable slices = move_axis(x, axis, 0);
  const Dim& size = slices.dim(0);
  const Variable rows = reshape(slices, {size, element_count(dims_between(slices.dims(), 1, slices.rank()))});
  const Variable order = order_of_rows(rows);
  const Variable places = arange(size);
  const Variable differs = not_equal(gather(rows, order), gather(rows, gather(order, relu(places - 1))));
  const Variable is_first = logical_or(equal(places, 0), sum(cast(differs, i64), {1}) > 0);

  Variable firsts = gather(order, true_positions(call, is_first));
  Variable groups = scatter_into_zeros(cumsum(cast(is_first, i64)) - 1, order, 0, size);
  if (!call.flag("sorted", true)) {
    const Variable by_appearance = argsort(firsts);
    firsts = gather(firsts, by_appearance);
    groups = gather(argsort(by_appearance), groups);
  }
  return {gather(x, firsts, axis), firsts, groups, scatter_into_zeros(ones_like(groups), groups, 0, firsts.dim(0))};
}

const Family family("Selection", {{"NonZero", lower_non_zero, 9},
                                  {"Compress", lower_compress, 9},
                                  {"Unique", lower_unique, 11, "Slices of over 1,024 elements"}});

}  // namespace
}  // namespace weft::onnx_import
