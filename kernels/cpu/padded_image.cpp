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

PaddedImage::PaddedImage(const Shape& shape, const Shape& lowest, const Shape& highest, size_t element_bytes,
                         std::optional<int64_t> most_held)
    : slabs_(shape[1]), before_(std::max<int64_t>(0, -lowest[0])) {
  const auto bytes = static_cast<int64_t>(element_bytes);
  const Shape inner(shape.begin() + 1, shape.end());
  Shape outer = inner;
  std::vector<Offsets> before;
  for (size_t axis = 0; axis < lowest.size(); ++axis) {
    before.push_back({std::max<int64_t>(0, -lowest[axis])});
    outer[axis] = before[axis][0] + std::max(inner[axis], highest[axis] + 1);
  }
  has_border_ = outer != inner;
  has_slab_border_ = !std::equal(outer.begin() + 1, outer.end(), inner.begin() + 1);
  held_ = std::min(outer[0], most_held.value_or(outer[0]));
  strides_ = dense_strides(outer);
  strides_.pop_back();
  slab_bytes_ = element_count(Shape(outer.begin() + 1, outer.end())) * bytes;
  bytes_ = cache_aligned(static_cast<size_t>(held_ * slab_bytes_));
  before[0] = {0};
  slab_origin_ = grid_offsets(before, strides_)[0] * bytes;
  std::vector<Offsets> rows = {{0}};
  for (size_t axis = 1; axis + 1 < lowest.size(); ++axis) rows.push_back(progression(0, bytes, inner[axis]));
  rows_ = grid_offsets(rows, strides_);
  row_bytes_ = (lowest.size() > 1 ? inner[lowest.size() - 1] : 1) * inner.back() * bytes;
}

void PaddedImage::clear(std::byte* scratch) const {
  if (has_slab_border_) std::fill_n(scratch, bytes_, std::byte{});
}

const std::byte* PaddedImage::load_bytes(const std::byte* images, int64_t index, Range band, std::byte* scratch) const {
  const int64_t source_slab = std::ssize(rows_) * row_bytes_;
  const std::byte* image = images + index * slabs_ * source_slab;
  if (!has_border_) return image + band.begin * source_slab;

  const int64_t first = std::clamp<int64_t>(0, band.begin, band.end);
  const int64_t end = std::clamp(slabs_, first, band.end);
  const auto slab_at = [&](int64_t position) { return scratch + (position - band.begin) * slab_bytes_; };
  std::fill(scratch, slab_at(first), std::byte{});
  std::fill(slab_at(end), slab_at(band.end), std::byte{});
  if (!has_slab_border_ && first < end) {
    std::copy(image + first * source_slab, image + end * source_slab, slab_at(first));
  }
  for (int64_t slab = first; has_slab_border_ && slab < end; ++slab) {
    const std::byte* source = image + slab * source_slab;
    for (const ptrdiff_t row : rows_) {
      std::copy_n(source, row_bytes_, slab_at(slab) + slab_origin_ + row);
      source += row_bytes_;
    }
  }
  return scratch + before_ * slab_bytes_ + slab_origin_;
}

}  // namespace weft::cpu
