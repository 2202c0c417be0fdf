#include "weft/kernels/cpu/padded_image.h"

#include <algorithm>

#include "weft/kernels/cpu/kernel_table.h"

namespace weft::cpu {

Offsets grid_offsets(const std::vector<Offsets>& positions, const Strides& strides) {
  Offsets offsets = {0};
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    Offsets longer;
    longer.reserve(offsets.size() * positions[axis].size());
    for (const ptrdiff_t outer : offsets) {
      for (const ptrdiff_t position : positions[axis]) longer.push_back(outer + position * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Offsets progression(int64_t first, int64_t step, int64_t count) {
  Offsets values;
  for (int64_t i = 0; i < count; ++i) values.push_back(first + i * step);
  return values;
}

PaddedImage::PaddedImage(const Shape& shape, const Shape& lowest, const Shape& highest, size_t element_bytes) {
  const Shape inner(shape.begin() + 1, shape.end());
  Shape outer = inner;
  std::vector<Offsets> before;
  std::vector<Offsets> rows;
  for (size_t axis = 0; axis < lowest.size(); ++axis) {
    before.push_back({std::max<int64_t>(0, -lowest[axis])});
    outer[axis] = before[axis][0] + std::max(inner[axis], highest[axis] + 1);
    if (axis + 1 < lowest.size()) rows.push_back(progression(0, static_cast<int64_t>(element_bytes), inner[axis]));
  }
  has_border_ = outer != inner;
  bytes_ = cache_aligned(static_cast<size_t>(element_count(outer)) * element_bytes);
  strides_ = dense_strides(outer);
  strides_.pop_back();
  rows_ = grid_offsets(rows, strides_);
  row_bytes_ = static_cast<size_t>(inner[lowest.size() - 1] * inner.back()) * element_bytes;
  origin_ = static_cast<size_t>(grid_offsets(before, strides_)[0]) * element_bytes;
}

void PaddedImage::clear(std::byte* scratch) const { std::fill_n(scratch, scratch_bytes(), std::byte{}); }

const std::byte* PaddedImage::load_bytes(const std::byte* images, int64_t index, std::byte* scratch) const {
  const std::byte* source = images + static_cast<size_t>(index) * rows_.size() * row_bytes_;
  if (!has_border_) return source;
  for (const ptrdiff_t row : rows_) {
    std::copy_n(source, row_bytes_, scratch + origin_ + row);
    source += row_bytes_;
  }
  return scratch + origin_;
}

}  // namespace weft::cpu
