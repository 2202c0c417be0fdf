#include "weft/kernels/cpu/winograd_transforms.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr ptrdiff_t outside = -1;
using Four = std::array<Vector, 4>;
using Three = std::array<Vector, 3>;
using Two = std::array<Vector, 2>;

// Calls `body(offsets, row)` for each tile, with the offsets of its `side` x `side` pixels and its rows in the planes.
template <int64_t side, class Body>
HWY_INLINE void for_tiles(const TiledImages& layout, Range tiles, Planes planes, const Body& body) {
  int64_t across = tiles.begin % layout.tiles_across;
  int64_t down = tiles.begin / layout.tiles_across % layout.tiles_down;
  int64_t image = tiles.begin / layout.tiles_across / layout.tiles_down;
  for (int64_t tile = 0; tile < tiles.size(); ++tile) {
    const int64_t top = layout.top + 2 * down;
    const int64_t left = layout.left + 2 * across;
    const ptrdiff_t corner = ((image * layout.height + top) * layout.width + left) * layout.channels;
    std::array<ptrdiff_t, side * side> offsets;
    unrolled<side * side>([&](auto i) WEFT_INLINE_LAMBDA {
      constexpr int64_t row = i / side;
      constexpr int64_t column = i % side;
      const bool is_inside = static_cast<uint64_t>(top + row) < static_cast<uint64_t>(layout.height) &&
                             static_cast<uint64_t>(left + column) < static_cast<uint64_t>(layout.width);
      offsets[i] = is_inside ? corner + (row * layout.width + column) * layout.channels : outside;
    });
    body(offsets, planes.data + tile * planes.row);
    if (++across < layout.tiles_across) continue;
    across = 0;
    if (++down < layout.tiles_down) continue;
    down = 0;
    ++image;
  }
}

// The one-dimensional transforms: B^T, A, A^T, G and G^T.
template <class Lanes>
HWY_INLINE std::array<Lanes, 4> spread(const std::array<Lanes, 4>& x) {
  return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
}

HWY_INLINE Four spread(const Two& dy) { return {dy[0], dy[0] + dy[1], dy[0] - dy[1], hn::Neg(dy[1])}; }

template <class Lanes>
HWY_INLINE std::array<Lanes, 2> collect(const std::array<Lanes, 4>& m) {
  return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
}

HWY_INLINE Four spread(const Three& w) {
  const Vector ends = (w[0] + w[2]) * splat(.5);
  return {w[0], hn::MulAdd(w[1], splat(.5), ends), hn::NegMulAdd(w[1], splat(.5), ends), w[2]};
}

HWY_INLINE Three collect_weights(const Four& m) {
  const Vector middle = (m[1] + m[2]) * splat(.5);
  return {m[0] + middle, (m[1] - m[2]) * splat(.5), m[3] + middle};
}

constexpr hn::Rebind<hwy::bfloat16_t, Floats> halves;

template <bool is_whole>
HWY_INLINE Vector load(Chunk<is_whole> chunk, const float* pixel) {
  return chunk.load(pixel);
}

template <bool is_whole>
HWY_INLINE Vector load(Chunk<is_whole> chunk, const BFloat16* pixel) {
  const auto* first = reinterpret_cast<const hwy::bfloat16_t*>(pixel) + chunk.at;
  return hn::PromoteTo(floats, is_whole ? hn::LoadU(halves, first) : hn::LoadN(halves, first, chunk.count));
}

// Integers go to and from memory as the bits of floats.
constexpr hn::Repartition<int16_t, Floats> shorts;

template <bool is_whole>
HWY_INLINE auto load(Chunk<is_whole> chunk, const int32_t* pairs) {
  return hn::BitCast(shorts, chunk.load(reinterpret_cast<const float*>(pairs)));
}

HWY_INLINE void store(hn::Vec<decltype(shorts)> value, int32_t* pairs) {
  hn::Store(hn::BitCast(floats, value), floats, reinterpret_cast<float*>(pairs));
}

HWY_INLINE void store(Vector value, float* target) { hn::Store(value, floats, target); }

HWY_INLINE void store(Vector value, BFloat16* target) {
  hn::Vec<decltype(halves)> rounded;
#if HWY_TARGET == HWY_AVX3
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(value.raw));
#else
  rounded = hn::DemoteTo(halves, value);
#endif
  hn::Store(rounded, halves, reinterpret_cast<hwy::bfloat16_t*>(target));
}

template <int64_t side, class T>
HWY_INLINE void spread_tiles(const TiledImages& layout, const T* images, const float* zeros, Range tiles,
                             Planes planes) {
  for_tiles<side>(layout, tiles, planes, [&](const auto& offsets, float* row) WEFT_INLINE_LAMBDA {
    std::array<const T*, side * side> pixels;
    unrolled<side * side>([&](auto i) WEFT_INLINE_LAMBDA {
      pixels[i] = offsets[i] == outside ? reinterpret_cast<const T*>(zeros) : images + offsets[i];
    });
    for_chunks(layout.taken, [&](auto chunk) WEFT_INLINE_LAMBDA {
      using Lanes = decltype(load(chunk, images));
      std::array<std::array<Lanes, 4>, side> lines;
      std::array<Lanes, side> line;
      unrolled<side>([&](auto i) WEFT_INLINE_LAMBDA {
        unrolled<side>([&](auto j) WEFT_INLINE_LAMBDA { line[j] = load(chunk, pixels[i * side + j]); });
        lines[i] = spread(line);
      });
      unrolled<4>([&](auto j) WEFT_INLINE_LAMBDA {
        unrolled<side>([&](auto i) WEFT_INLINE_LAMBDA { line[i] = lines[i][j]; });
        const auto column = spread(line);
        unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA {
          store(column[i], reinterpret_cast<T*>(row + (i * 4 + j) * planes.plane) + chunk.at);
        });
      });
    });
  });
}

// Calls `finish(value, chunk, offset)` for each chunk of each pixel of y. The planes hold lanes of `d`.
template <class Tag, class Finish>
HWY_INLINE void collect_tiles(Tag d, const TiledImages& layout, Planes planes, Range tiles, const Finish& finish) {
  for_tiles<2>(layout, tiles, planes, [&](const auto& offsets, const float* row) WEFT_INLINE_LAMBDA {
    for_chunks(layout.taken, [&](auto chunk) WEFT_INLINE_LAMBDA {
      std::array<std::array<hn::Vec<Tag>, 2>, 4> lines;
      unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA {
        std::array<hn::Vec<Tag>, 4> line;
        unrolled<4>([&](auto j)
                        WEFT_INLINE_LAMBDA { line[j] = hn::BitCast(d, chunk.load(row + (i * 4 + j) * planes.plane)); });
        lines[i] = collect(line);
      });
      unrolled<4>([&](auto pixel) WEFT_INLINE_LAMBDA {
        if (offsets[pixel] == outside) return;
        constexpr size_t j = pixel % 2;
        finish(collect(std::array{lines[0][j], lines[1][j], lines[2][j], lines[3][j]})[pixel / 2], chunk,
               offsets[pixel]);
      });
    });
  });
}

}  // namespace

void spread_weights(float* planes, const float* weights, int64_t count, int64_t width, bool flips) {
  const ptrdiff_t place = flips ? -width : width;
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t at = 0; at < width; at += lanes) {
      const float* first = weights + (9 * row + (flips ? 8 : 0)) * width + at;
      std::array<Four, 3> lines;
      unrolled<3>([&](auto i) WEFT_INLINE_LAMBDA {
        const float* line = first + 3 * static_cast<ptrdiff_t>(i) * place;
        lines[i] = spread(
            Three{hn::LoadU(floats, line), hn::LoadU(floats, line + place), hn::LoadU(floats, line + 2 * place)});
      });
      unrolled<4>([&](auto j) WEFT_INLINE_LAMBDA {
        const Four column = spread(Three{lines[0][j], lines[1][j], lines[2][j]});
        unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA {
          hn::StoreU(column[i], floats, planes + (winograd_planes * row + i * 4 + j) * width + at);
        });
      });
    }
  }
}

void collect_gradients(float* weights, Planes planes, int64_t width) {
  for (int64_t at = 0; at < width; at += lanes) {
    std::array<Three, 4> lines;
    unrolled<4>([&](auto i) WEFT_INLINE_LAMBDA {
      Four line;
      unrolled<4>([&](auto j) WEFT_INLINE_LAMBDA {
        line[j] = hn::LoadU(floats, planes.data + (i * 4 + j) * planes.plane + at);
      });
      lines[i] = collect_weights(line);
    });
    unrolled<3>([&](auto j) WEFT_INLINE_LAMBDA {
      const Three column = collect_weights({lines[0][j], lines[1][j], lines[2][j], lines[3][j]});
      unrolled<3>([&](auto i)
                      WEFT_INLINE_LAMBDA { hn::StoreU(column[i], floats, weights + (i * 3 + j) * width + at); });
    });
  }
}

void spread_inputs(const TiledImages& layout, const float* x, const float* zeros, Range tiles, Planes planes) {
  spread_tiles<4>(layout, x, zeros, tiles, planes);
}

void spread_gradients(const TiledImages& layout, const float* dy, const float* zeros, Range tiles, Planes planes) {
  spread_tiles<2>(layout, dy, zeros, tiles, planes);
}

void spread_half_inputs(const TiledImages& layout, const BFloat16* x, const float* zeros, Range tiles, Planes planes) {
  spread_tiles<4>(layout, x, zeros, tiles, planes);
}

void spread_half_gradients(const TiledImages& layout, const BFloat16* dy, const float* zeros, Range tiles,
                           Planes planes) {
  spread_tiles<2>(layout, dy, zeros, tiles, planes);
}

void spread_integer_inputs(const TiledImages& layout, const int32_t* x, const float* zeros, Range tiles,
                           Planes planes) {
  spread_tiles<4>(layout, x, zeros, tiles, planes);
}

bool collect_results(const TiledImages& layout, Planes planes, Range tiles, Epilogue<float> epilogue, float* y) {
  Vector witness = splat(0);  // NaN from the first value that is not finite.
  collect_tiles(floats, layout, planes, tiles, [&](Vector value, auto chunk, ptrdiff_t offset) WEFT_INLINE_LAMBDA {
    witness = hn::Or(witness, value - value);
    chunk.store(finished(value, epilogue, chunk, offset), y + offset);
  });
  return hn::AllFalse(floats, hn::IsNaN(witness));
}

void collect_integer_results(const TiledImages& layout, Planes planes, Range tiles, int32_t* y) {
  const hn::RebindToSigned<Floats> integers;
  collect_tiles(integers, layout, planes, tiles, [&](auto value, auto chunk, ptrdiff_t offset) WEFT_INLINE_LAMBDA {
    chunk.store(hn::BitCast(floats, hn::ShiftRight<winograd_fraction_bits>(value)),
                reinterpret_cast<float*>(y + offset));
  });
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(spread_weights);
HWY_EXPORT(collect_gradients);
HWY_EXPORT(spread_inputs);
HWY_EXPORT(spread_gradients);
HWY_EXPORT(spread_half_inputs);
HWY_EXPORT(spread_half_gradients);
HWY_EXPORT(spread_integer_inputs);
HWY_EXPORT(collect_results);
HWY_EXPORT(collect_integer_results);

void transform_weights(float* planes, const float* weights, int64_t count, int64_t width, bool flips) {
  HWY_DYNAMIC_DISPATCH(spread_weights)(planes, weights, count, width, flips);
}

void collect_weight_gradients(float* weights, Planes planes, int64_t width) {
  HWY_DYNAMIC_DISPATCH(collect_gradients)(weights, planes, width);
}

void transform_inputs(const TiledImages& layout, const float* x, const float* zeros, Range tiles, Planes planes) {
  HWY_DYNAMIC_DISPATCH(spread_inputs)(layout, x, zeros, tiles, planes);
}

void transform_gradients(const TiledImages& layout, const float* dy, const float* zeros, Range tiles, Planes planes) {
  HWY_DYNAMIC_DISPATCH(spread_gradients)(layout, dy, zeros, tiles, planes);
}

void transform_inputs(const TiledImages& layout, const BFloat16* x, const float* zeros, Range tiles, Planes planes) {
  HWY_DYNAMIC_DISPATCH(spread_half_inputs)(layout, x, zeros, tiles, planes);
}

void transform_gradients(const TiledImages& layout, const BFloat16* dy, const float* zeros, Range tiles,
                         Planes planes) {
  HWY_DYNAMIC_DISPATCH(spread_half_gradients)(layout, dy, zeros, tiles, planes);
}

void transform_inputs(const TiledImages& layout, const int32_t* x, const float* zeros, Range tiles, Planes planes) {
  HWY_DYNAMIC_DISPATCH(spread_integer_inputs)(layout, x, zeros, tiles, planes);
}

void transform_results(const TiledImages& layout, Planes planes, Range tiles, int32_t* y) {
  HWY_DYNAMIC_DISPATCH(collect_integer_results)(layout, planes, tiles, y);
}

bool transform_results(const TiledImages& layout, Planes planes, Range tiles, const Epilogue<float>& epilogue,
                       float* y) {
  return HWY_DYNAMIC_DISPATCH(collect_results)(layout, planes, tiles, epilogue, y);
}

}  // namespace weft::cpu
#endif
