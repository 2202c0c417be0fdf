#pragma once

// Internal: cuts the positions of a fused region into tiles of rows and columns that fit the first-level cache.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "weft/kernels/backend.h"

namespace weft::cpu {

// In bytes.
struct TileStrides {
  ptrdiff_t row = 0;
  ptrdiff_t column = 0;
};

struct Tiling {
  struct Axis {
    int64_t size = 1;
    int64_t step = 1;  // Positions in a tile.
    bool is_reduced = false;
    std::vector<ptrdiff_t> strides;  // In bytes, of each input and then each output.

    int64_t tiles() const { return (size + step - 1) / step; }
  };

  Tiling(const Signature& signature, int64_t max_tile);

  const Axis& rows() const { return axes[row_axis]; }
  const Axis& columns() const { return axes[column_axis]; }
  int64_t tile_size() const { return rows().step * columns().step; }
  TileStrides strides_of(size_t operand) const { return {rows().strides[operand], columns().strides[operand]}; }
  // Whether each tile of the operand is adjacent elements in memory.
  bool is_contiguous(size_t operand, size_t element_bytes) const;

  std::vector<Axis> axes;  // Slowest first. The reduced ones come last, so the tiles of one result are consecutive.
  size_t row_axis = 0;
  size_t column_axis = 0;
  int64_t kept_tiles = 1;
  int64_t reduced_tiles = 1;  // For each kept tile.
};

// Walks the tiles in order.
class TileCursor {
 public:
  // `offsets` has room for an entry for each operand.
  TileCursor(const Tiling& tiling, int64_t tile, ptrdiff_t* offsets);

  void advance();
  ptrdiff_t offset(size_t operand) const { return offsets_[operand]; }
  int64_t rows() const { return extent(tiling_.row_axis); }
  int64_t columns() const { return extent(tiling_.column_axis); }

 private:
  int64_t extent(size_t axis) const {
    return std::min(tiling_.axes[axis].step, tiling_.axes[axis].size - positions_[axis]);
  }
  void move(size_t axis, int64_t distance);

  const Tiling& tiling_;
  ptrdiff_t* offsets_;
  std::array<int64_t, max_rank> positions_ = {};
};

void copy_tile(std::byte* target, TileStrides to, const std::byte* source, TileStrides from, int64_t rows,
               int64_t columns, size_t element_bytes);

}  // namespace weft::cpu
