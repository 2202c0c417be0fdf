#pragma once

// Internal: one channels-last image inside a border of zeros, so that windows need no bounds checks.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "weft/tensor/shape.h"

namespace weft::cpu {

using Offsets = std::vector<ptrdiff_t>;

// Every sum of one entry from each list times that list's stride, in row-major order.
Offsets grid_offsets(const std::vector<Offsets>& positions, const Strides& strides);

// `first`, `first + step`, and so on.
Offsets progression(int64_t first, int64_t step, int64_t count);

class PaddedImage {
 public:
  // `shape` is [batch, spatial..., channels]. Along each spatial axis, positions `lowest` to `highest` will be read.
  PaddedImage(const Shape& shape, const Shape& lowest, const Shape& highest, size_t element_bytes);

  // Of the spatial axes, in elements.
  const Strides& strides() const { return strides_; }
  // None if there is no border.
  size_t scratch_bytes() const { return has_border_ ? bytes_ : 0; }

  // Once, before the images.
  void clear(std::byte* scratch) const;
  // Position zero of image `index`, copied to `scratch` if it needs a border.
  template <class T>
  const T* load(const T* images, int64_t index, std::byte* scratch) const {
    return reinterpret_cast<const T*>(load_bytes(reinterpret_cast<const std::byte*>(images), index, scratch));
  }

 private:
  const std::byte* load_bytes(const std::byte* images, int64_t index, std::byte* scratch) const;

  Strides strides_;
  Offsets rows_;  // In bytes from the origin: where each run along the last spatial axis goes.
  size_t row_bytes_ = 0;
  size_t origin_ = 0;
  size_t bytes_ = 0;
  bool has_border_ = false;
};

}  // namespace weft::cpu
