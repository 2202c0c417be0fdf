#pragma once

// Internal: what each pixel of a convolution, or of its data gradient, reads. A line is one position along the first
// spatial axis of each sweep. A piece is a band of lines of one image, or several small images.

#include <cstdint>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/padded_image.h"
#include "weft/tensor/tensor.h"

namespace weft::cpu {

// The pixels that all use the same places of the window. Offsets are in elements, for the largest piece, and as
// if it began with line zero.
struct Sweep {
  Offsets targets;
  Offsets sources;
  std::vector<Stretch> stretches;
  int64_t depth = 0;
  Range lines;
  int64_t line_pixels = 0;
};

struct ConvSweeps {
  // `x` and `y` are channels-last, and the channels of `x` count steps. `rows` is how many pixels a product should
  // have.
  ConvSweeps(const Attributes& attributes, const Layout& x, const Shape& y, int64_t panel_width, int64_t rows);

  // The positions of x that a band of lines reads.
  Range sources_of(Range band) const {
    return {band.begin * source_step + reach.begin, (band.end - 1) * source_step + reach.end};
  }

  int64_t lines = 0;        // Of an image.
  int64_t source_step = 1;  // From a line to the next, in positions of x,
  int64_t target_step = 1;  // and of y.
  Range reach;              // What the first line reads.
  int64_t band_lines = 1;
  int64_t images = 1;  // In a piece.
  std::optional<PaddedImage> image;
  std::vector<Sweep> sweeps;
};

}  // namespace weft::cpu
