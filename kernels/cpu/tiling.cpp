#include "weft/kernels/cpu/tiling.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "weft/graph/region.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/transposing.h"

namespace weft::cpu {
namespace {

using Axis = Tiling::Axis;

// From this width on, running on rows where they lie beats gathering several.
constexpr int64_t wide_row_bytes = 768;
// From so many rows on, it pays to repeat a broadcast one for a whole tile.
constexpr int64_t many_rows = 128;
// A transposing tile uses whole cache lines both ways.
constexpr int64_t transposing_width = 32;

ptrdiff_t stride_along(const Layout& layout, size_t axis, size_t rank) {
  if (axis + layout.shape.size() < rank) return 0;
  const size_t own = axis + layout.shape.size() - rank;
  return layout.shape[own] == 1 ? 0 : layout.strides[own] * static_cast<ptrdiff_t>(size_of(layout.dtype));
}

bool continues(const Axis& outer, const Axis& inner) {
  return outer.is_reduced == inner.is_reduced &&
         std::ranges::equal(outer.strides, inner.strides,
                            [&](ptrdiff_t a, ptrdiff_t b) { return a == b * inner.size; });
}

// At least two, with adjacent axes merged wherever every operand allows.
std::vector<Axis> merged_axes(const Signature& signature) {
  Shape shape = signature.bindings.evaluate(signature.node.attributes.dims());
  const Integers& reduced = signature.node.attributes.region().reduced_axes;
  // With nothing to reduce, the cursor must go from one result straight to the next.
  if (element_count(shape) == 0) {
    for (const int64_t axis : reduced) shape[axis] = 0;
  }
  std::vector<Axis> axes;
  for (size_t index = 0; index < shape.size(); ++index) {
    if (shape[index] == 1) continue;
    Axis axis{.size = shape[index], .is_reduced = std::ranges::count(reduced, static_cast<int64_t>(index)) != 0};
    for (const auto* layouts : {&signature.inputs, &signature.outputs}) {
      for (const Layout& layout : *layouts) axis.strides.push_back(stride_along(layout, index, shape.size()));
    }
    if (!axes.empty() && continues(axes.back(), axis)) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(std::move(axis));
  }
  const Axis unit{.strides = std::vector<ptrdiff_t>(signature.inputs.size() + signature.outputs.size())};
  while (axes.size() < 2) axes.insert(axes.begin(), unit);
  return axes;
}

// If an input's adjacent elements lie along another axis than the last, makes that axis the rows.
bool face_transposed_input(std::vector<Axis>& axes, const std::vector<Layout>& inputs) {
  if (std::ranges::any_of(axes, &Axis::is_reduced)) return false;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const auto element = static_cast<ptrdiff_t>(size_of(inputs[input].dtype));
    if (std::abs(axes.back().strides[input]) <= element) continue;
    const auto along = std::ranges::find(axes, element, [&](const Axis& axis) { return axis.strides[input]; });
    if (along == axes.end()) continue;
    std::rotate(along, along + 1, axes.end() - 1);
    return true;
  }
  return false;
}

// Even tiles, so that the last is not a sliver, and of whole vectors if the rows allow.
int64_t even_step(int64_t size, int64_t limit, int64_t row_size = 1) {
  if (size <= limit) return std::max<int64_t>(size, 1);
  const int64_t whole = 64 / std::gcd(row_size, int64_t{64});
  const int64_t grain = 4 * whole <= limit ? whole : std::max<int64_t>(whole / 4, 1);
  if (grain > limit) return limit;
  limit -= limit % grain;
  return ceil_div(ceil_div(size, ceil_div(size, limit)), grain) * grain;
}

// Whether each operand's elements along these axes are adjacent, but for those that it repeats.
bool are_adjacent(std::span<const Axis> axes, const Signature& signature) {
  size_t operand = 0;
  for (const auto* layouts : {&signature.inputs, &signature.outputs}) {
    for (const Layout& layout : *layouts) {
      auto expected = static_cast<ptrdiff_t>(size_of(layout.dtype));
      for (const Axis& axis : std::views::reverse(axes)) {
        if (axis.strides[operand] == 0) continue;
        if (axis.strides[operand] != std::exchange(expected, expected * axis.size)) return false;
      }
      ++operand;
    }
  }
  return true;
}

// Sets the steps of the last axes, and gives the first of those.
size_t fill_tile(std::vector<Axis>& axes, const Signature& signature, int64_t max_tile, int64_t element_bytes) {
  int64_t size = 1;
  for (size_t first = axes.size() - 1;; --first) {
    Axis& axis = axes[first];
    axis.step = even_step(axis.size, max_tile / size, size);
    size *= axis.step;
    if (first == 0 || axis.step != axis.size || axes[first - 1].size < 2 || 2 * size > max_tile) return first;
    const bool is_wide = size * element_bytes >= wide_row_bytes;
    if (is_wide && (axes[first - 1].size < many_rows || !are_adjacent(std::span(axes).subspan(first - 1), signature))) {
      return first;
    }
  }
}

// In bytes.
struct TileStrides {
  ptrdiff_t row = 0;
  ptrdiff_t column = 0;
};

template <class Word>
void copy_words(std::byte* target, TileStrides to, const std::byte* source, TileStrides from, int64_t rows,
                int64_t columns) {
  constexpr auto word = static_cast<ptrdiff_t>(sizeof(Word));
  for (int64_t row = 0; row < rows; ++row, target += to.row, source += from.row) {
    if (to.column == word && from.column == word && columns >= 8) {
      std::memcpy(target, source, static_cast<size_t>(columns * word));
    } else if (to.column == word && from.column == 0) {
      Word value;
      std::memcpy(&value, source, word);
      for (int64_t column = 0; column < columns; ++column) std::memcpy(target + column * word, &value, word);
    } else {
      for (int64_t column = 0; column < columns; ++column) {
        std::memcpy(target + column * to.column, source + column * from.column, word);
      }
    }
  }
}

void copy_tile(std::byte* target, TileStrides to, const std::byte* source, TileStrides from, int64_t rows,
               int64_t columns, size_t element_bytes) {
  if (element_bytes == 4 && to.column == 4 && from.row == 4 && columns >= 8) {
    return transpose_words(target, to.row / 4, source, from.column / 4, rows, columns);
  }
  switch (element_bytes) {
    case 1: return copy_words<uint8_t>(target, to, source, from, rows, columns);
    case 2: return copy_words<uint16_t>(target, to, source, from, rows, columns);
    case 4: return copy_words<uint32_t>(target, to, source, from, rows, columns);
    default: return copy_words<uint64_t>(target, to, source, from, rows, columns);
  }
}

}  // namespace

Tiling::Tiling(const Signature& signature, int64_t max_tile, int64_t element_bytes) {
  std::vector<Axis> merged = merged_axes(signature);
  transposes = face_transposed_input(merged, signature.inputs);
  const size_t first = transposes ? merged.size() - 2 : fill_tile(merged, signature, max_tile, element_bytes);
  if (transposes) {
    Axis& across = merged.back();
    Axis& down = merged[first];
    const int64_t width = std::max(transposing_width, max_tile / std::max<int64_t>(down.size, 1));
    across.step = even_step(across.size, std::min(width, max_tile));
    down.step = std::max<int64_t>(1, std::min(down.size, max_tile / across.step));
  }

  tile_axes.resize(merged.size() - first);
  for (const bool is_reduced : {false, true}) {
    for (size_t index = 0; index < merged.size(); ++index) {
      const Axis& axis = merged[index];
      if (axis.is_reduced != is_reduced) continue;
      if (index >= first) tile_axes[index - first] = axes.size();
      if (index > first) row_size *= axis.step;
      (is_reduced ? reduced_tiles : kept_tiles) *= axis.tiles();
      axes.push_back(axis);
    }
  }
}

TileAccess::TileAccess(const Tiling& tiling, size_t operand, size_t element_bytes)
    : bytes(element_bytes), has_rows(tiling.rows().strides[operand] != 0), end(static_cast<ptrdiff_t>(element_bytes)) {
  for (const Axis& axis : tiling.axes) {
    end += std::max<ptrdiff_t>(axis.strides[operand] * (axis.size - 1), 0);
    if (axis.tiles() > 1) ahead = axis.strides[operand] * axis.step;
  }
  size_t length = 1;
  for (size_t place = tiling.tile_axes.size(); place-- > 0;) {
    const Axis& axis = tiling.axes[tiling.tile_axes[place]];
    const auto step = static_cast<size_t>(axis.step);
    const bool is_ragged = place != 0 && axis.tiles() > 1;
    if (is_ragged) is_compact = false;
    if (step == 1) continue;
    if (axis.strides[operand] == 0) {
      steps.push_back(repeating_step(element_bytes, 1, step, length));
    } else {
      is_compact = is_compact && axis.strides[operand] == static_cast<ptrdiff_t>(row_elements * element_bytes);
      if (place != 0) row_elements *= step;
      for (GroupStep& inner : steps) inner.groups *= place != 0 ? step : 1;
    }
    length *= step;
  }
}

TileAccess::TileAccess(const Tiling& tiling, size_t operand, ScalarOp reduction, DType dtype)
    : TileAccess(tiling, operand, size_of(dtype)) {
  has_rows = !tiling.rows().is_reduced;
  steps.clear();
  size_t groups = 1;
  auto length = static_cast<size_t>(tiling.tile_size());
  for (const size_t index : tiling.tile_axes) {
    const auto step = static_cast<size_t>(tiling.axes[index].step);
    length /= step;
    if (tiling.axes[index].is_reduced) {
      add_folding_steps(steps, reduction, arithmetic_type(dtype), groups, step, length);
    } else if (index != tiling.tile_axes[0]) {
      groups *= step;
    }
  }
}

TileCursor::TileCursor(const Tiling& tiling, int64_t tile, ptrdiff_t* offsets) : tiling_(tiling), offsets_(offsets) {
  std::fill_n(offsets, tiling.axes[0].strides.size(), 0);
  for (size_t axis = tiling.axes.size(); tile != 0 && axis-- > 0;) {
    const int64_t tiles = std::max<int64_t>(tiling.axes[axis].tiles(), 1);
    move(axis, tile % tiles * tiling.axes[axis].step);
    tile /= tiles;
  }
}

void TileCursor::move(size_t axis, int64_t distance) {
  positions_[axis] += distance;
  const std::vector<ptrdiff_t>& strides = tiling_.axes[axis].strides;
  for (size_t operand = 0; operand < strides.size(); ++operand) offsets_[operand] += distance * strides[operand];
}

void TileCursor::advance() {
  for (size_t axis = tiling_.axes.size(); axis-- > 0;) {
    const Axis& along = tiling_.axes[axis];
    if (positions_[axis] + along.step < along.size) return move(axis, along.step);
    if (positions_[axis] != 0) move(axis, -positions_[axis]);
  }
}

// Calls `copy(offset in the operand, its strides, offset among adjacent elements, theirs, rows, columns)` for each
// plane of the last two axes.
template <class Copy>
void TileCursor::for_planes(size_t operand, size_t element_bytes, bool is_result, const Copy& copy) const {
  std::array<int64_t, max_rank + 2> extents;
  std::array<ptrdiff_t, max_rank + 2> strides;
  extents[0] = extents[1] = 1;
  strides[0] = strides[1] = 0;
  size_t rank = 2;
  for (const size_t axis : tiling_.tile_axes) {
    if (is_result && tiling_.axes[axis].is_reduced) continue;
    extents[rank] = extent(axis);
    strides[rank++] = tiling_.axes[axis].strides[operand];
  }
  const int64_t rows = extents[rank - 2];
  const int64_t columns = extents[rank - 1];
  const auto bytes = static_cast<ptrdiff_t>(element_bytes);
  const int64_t planes = std::reduce(extents.begin(), extents.begin() + rank - 2, int64_t{1}, std::multiplies());
  for (int64_t plane = 0; plane < planes; ++plane) {
    ptrdiff_t offset = 0;
    int64_t rest = plane;
    for (size_t axis = rank - 2; rest != 0 && axis-- > 0; rest /= extents[axis]) {
      offset += rest % extents[axis] * strides[axis];
    }
    copy(offset, TileStrides{strides[rank - 2], strides[rank - 1]}, plane * rows * columns * bytes,
         TileStrides{columns * bytes, bytes}, rows, columns);
  }
}

void TileCursor::gather(std::byte* target, const std::byte* tile, size_t operand, size_t element_bytes) const {
  for_planes(
      operand, element_bytes, false,
      [&](ptrdiff_t there, TileStrides spread, ptrdiff_t here, TileStrides adjacent, int64_t rows, int64_t columns) {
        copy_tile(target + here, adjacent, tile + there, spread, rows, columns, element_bytes);
      });
}

void TileCursor::scatter(std::byte* tile, const std::byte* source, size_t operand, size_t element_bytes,
                         bool is_result) const {
  for_planes(
      operand, element_bytes, is_result,
      [&](ptrdiff_t there, TileStrides spread, ptrdiff_t here, TileStrides adjacent, int64_t rows, int64_t columns) {
        copy_tile(tile + there, spread, source + here, adjacent, rows, columns, element_bytes);
      });
}

}  // namespace weft::cpu
