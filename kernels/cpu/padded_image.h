#pragma once

// Internal: one channels-last image inside a border of zeros, so that windows need no bounds checks.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "weft/kernels/cpu/parallel.h"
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
  // With `most_held`, only a band of so many positions of the first axis is read at a time.
  PaddedImage(const Shape& shape, const Shape& lowest, const Shape& highest, size_t element_bytes,
              std::optional<int64_t> most_held = {});

  // Of the spatial axes, in elements.
  const Strides& strides() const { return strides_; }
  // None if there is no border.
  size_t scratch_bytes() const { return has_border_ ? bytes_ : 0; }

  // Once, before the images.
  void clear(std::byte* scratch) const;
  // Position zero of image `index`, copied to `scratch` if it needs a border.
  template <class T>
  const T* load(const T* images, int64_t index, std::byte* scratch) const {
    return load_band(images, index, {-before_, held_ - before_}, scratch);
  }
  // The same for a band of the first axis. It gives the position that is as far into the band as zero is into all.
  template <class T>
  const T* load_band(const T* images, int64_t index, Range band, std::byte* scratch) const {
    return reinterpret_cast<const T*>(load_bytes(reinterpret_cast<const std::byte*>(images), index, band, scratch));
  }

 private:
  const std::byte* load_bytes(const std::byte* images, int64_t index, Range band, std::byte* scratch) const;

  // A slab is one position of the first axis, and all of the others.
  Strides strides_;
  Offsets rows_;  // In bytes: where each run of adjacent elements goes in a slab.
  int64_t row_bytes_ = 0;
  int64_t slab_bytes_ = 0;  // With its border.
  int64_t slab_origin_ = 0;
  int64_t slabs_ = 0;   // Of an image.
  int64_t before_ = 0;  // Slabs of border.
  int64_t held_ = 0;
  size_t bytes_ = 0;
  bool has_border_ = false;
  bool has_slab_border_ = false;
};

}  // namespace weft::cpu
