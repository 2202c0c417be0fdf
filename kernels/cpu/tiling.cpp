#include "weft/kernels/cpu/tiling.h"

#include <algorithm>
#include <cstring>

#include "weft/graph/region.h"
#include "weft/kernels/cpu/kernel_table.h"

namespace weft::cpu {
namespace {

using Axis = Tiling::Axis;

// From this width on, running on rows where they lie beats gathering several.
constexpr int64_t wide_row = 192;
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

// Even tiles of whole vectors, so that the last is not a sliver.
int64_t even_step(int64_t size, int64_t limit) {
  if (size <= limit) return std::max<int64_t>(size, 1);
  return std::min(limit, ceil_div(ceil_div(size, ceil_div(size, limit)), 16) * 16);
}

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

}  // namespace

Tiling::Tiling(const Signature& signature, int64_t max_tile) {
  std::vector<Axis> merged = merged_axes(signature);
  const bool transposes = face_transposed_input(merged, signature.inputs);
  Axis& across = merged.back();
  Axis& down = merged[merged.size() - 2];
  const int64_t width = std::max(transposing_width, max_tile / std::max<int64_t>(down.size, 1));
  across.step = even_step(across.size, transposes ? std::min(width, max_tile) : max_tile);
  if (transposes || (across.step == across.size && across.size < wide_row)) {
    down.step = std::max<int64_t>(1, std::min(down.size, max_tile / across.step));
  }

  for (const bool is_reduced : {false, true}) {
    for (const Axis& axis : merged) {
      if (axis.is_reduced != is_reduced) continue;
      if (&axis == &down) row_axis = axes.size();
      if (&axis == &across) column_axis = axes.size();
      (is_reduced ? reduced_tiles : kept_tiles) *= axis.tiles();
      axes.push_back(axis);
    }
  }
}

bool Tiling::is_contiguous(size_t operand, size_t element_bytes) const {
  const auto element = static_cast<ptrdiff_t>(element_bytes);
  const TileStrides strides = strides_of(operand);
  return (columns().step == 1 || strides.column == element) &&
         (rows().step == 1 || (columns().step == columns().size && strides.row == columns().size * element));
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

void copy_tile(std::byte* target, TileStrides to, const std::byte* source, TileStrides from, int64_t rows,
               int64_t columns, size_t element_bytes) {
  switch (element_bytes) {
    case 1: return copy_words<uint8_t>(target, to, source, from, rows, columns);
    case 2: return copy_words<uint16_t>(target, to, source, from, rows, columns);
    case 4: return copy_words<uint32_t>(target, to, source, from, rows, columns);
    default: return copy_words<uint64_t>(target, to, source, from, rows, columns);
  }
}

}  // namespace weft::cpu
