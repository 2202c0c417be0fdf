#pragma once

// Internal: the transforms of Winograd's F(2x2, 3x3), as in Lavin and Gray, "Fast algorithms for convolutional neural
// networks". A tile is 2x2 pixels of y and the 4x4 pixels of x that they see. Transformed, it is 16 rows of channels,
// one in each of 16 planes.

#include <cstddef>
#include <cstdint>

#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/parallel.h"

namespace weft::cpu {

inline constexpr int64_t winograd_planes = 16;
// Transformed weights have quarters, so integers carry so many bits more until the last transform.
inline constexpr int winograd_fraction_bits = 2;

// Channels-last images, and where the tiles lie on them. Tiles are numbered row-major through the whole batch.
struct TiledImages {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  int64_t tiles_down = 0;
  int64_t tiles_across = 0;
  int64_t top = 0;  // The first tile's first pixel, which may be in the padding.
  int64_t left = 0;
  int64_t taken = channels;  // The first channels of a pixel, which are transformed.
};

// Strides are in elements.
struct Planes {
  float* data = nullptr;
  ptrdiff_t row = 0;
  ptrdiff_t plane = 0;
};

// From [count, 9 places, width] to [count, 16 planes, width], perhaps with the places reversed. Rows are whole vectors.
void transform_weights(float* planes, const float* weights, int64_t count, int64_t width, bool flips);
// The gradient of that, for one row of each plane, to [9 places, width].
void collect_weight_gradients(float* weights, Planes planes, int64_t width);

// `zeros` is one pixel of them.
void transform_inputs(const TiledImages& layout, const float* x, const float* zeros, Range tiles, Planes planes);
void transform_gradients(const TiledImages& layout, const float* dy, const float* zeros, Range tiles, Planes planes);
// The same, to rows of bfloat16. Their strides still count floats.
void transform_inputs(const TiledImages& layout, const BFloat16* x, const float* zeros, Range tiles, Planes planes);
void transform_gradients(const TiledImages& layout, const BFloat16* dy, const float* zeros, Range tiles, Planes planes);
// The same for pairs of int16, which `layout` counts as channels.
void transform_inputs(const TiledImages& layout, const int32_t* x, const float* zeros, Range tiles, Planes planes);

// Says whether all the sums were finite.
bool transform_results(const TiledImages& layout, Planes planes, Range tiles, const Epilogue<float>& epilogue,
                       float* y);
// For planes of int32.
void transform_results(const TiledImages& layout, Planes planes, Range tiles, int32_t* y);

}  // namespace weft::cpu
