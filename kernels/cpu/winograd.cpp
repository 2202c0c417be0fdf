// 3x3 convolution and both its gradients by Winograd's F(2x2, 3x3): 16 products of channels for a tile, where the
// direct way takes 36. The transforms only add and halve, so errors stay within a few times the direct way's; larger
// tiles would save more and lose a digit. With bfloat16 operands the transforms are done in float32, and rounded.
// With int16 they are exact.

#include <algorithm>
#include <array>
#include <atomic>

#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/conv_weights.h"
#include "weft/kernels/cpu/convolution.h"
#include "weft/kernels/cpu/jobs.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/pair_packing.h"
#include "weft/kernels/cpu/prefetch.h"
#include "weft/kernels/cpu/streamed_product.h"
#include "weft/kernels/cpu/transposing.h"
#include "weft/kernels/cpu/vector_loops.h"
#include "weft/kernels/cpu/winograd_transforms.h"

namespace weft::cpu {
namespace {

constexpr int64_t places = 9;
constexpr int64_t line = 16;  // Floats in a cache line, which is a whole number of vectors.

// Fetches, a plane's share at a time, about the pixels that `tiles` are the first to use.
template <class T>
void prefetch_pixels(const TiledImages& layout, const T* images, Range tiles, int64_t plane) {
  if (layout.taken < layout.channels) return;
  const int64_t rows = tiles.begin / layout.tiles_across;
  const int64_t row = rows / layout.tiles_down * layout.height + rows % layout.tiles_down * 2;
  const int64_t pixel = (row - layout.top) * layout.width + tiles.begin % layout.tiles_across * 4;
  prefetch_share(images + pixel * layout.channels, static_cast<size_t>(4 * tiles.size() * layout.channels) * sizeof(T),
                 plane, winograd_planes);
}

Range following(Range tiles) { return {tiles.end, tiles.end + tiles.size()}; }

// Runs of tiles that a thread transforms and multiplies while they are in its second-level cache. Where the tiles are
// few, threads share the channels of y instead.
class Blocks {
 public:
  struct Block {
    Range tiles;
    bool is_first = false;  // Of its share.
    int64_t column = 0;     // The first of the channels that `y` takes.
    TiledImages y;
    Planes x_planes;
    Planes y_planes;
  };

  // `padding` is that before x. Going through all the weights takes as long as multiplying `least_rows` tiles.
  Blocks(const Shape& x_shape, const Shape& y_shape, const Integers& padding, int64_t least_rows, int threads)
      : x{x_shape[1],  x_shape[2], x_shape[3], ceil_div(y_shape[1], 2), ceil_div(y_shape[2], 2),
          -padding[0], -padding[1]},
        y{y_shape[1], y_shape[2], y_shape[3], x.tiles_down, x.tiles_across},
        zeros(static_cast<size_t>(std::max(x.channels, y.channels))),
        tiles_(y_shape[0] * x.tiles_down * x.tiles_across) {
    const int parts =
        parts_for(static_cast<double>(tiles_) * static_cast<double>(4 * x.channels * y.channels), threads);
    grid = quickest_grid({tiles_, 1, ceil_div(y.channels, width_), width_, least_rows}, parts);
    y.taken = std::min(ceil_div(ceil_div(y.channels, width_), grid.column_shares) * width_, y.channels);
    const auto cache = static_cast<int64_t>(level2_cache_bytes() / sizeof(float));
    const int64_t fitting = cache / 4 / winograd_planes / (x.channels + y.taken);
    if (winograd_planes * x.channels * y.taken > 4 * cache) least_rows *= 2;
    rows_ = std::clamp(fitting / 6 * 6, least_rows, std::max<int64_t>(least_rows, 96));
    // Each block reads all the weights, so a few tiles more do not get one of their own.
    if (const int64_t own = ceil_div(tiles_, grid.row_shares); own < 4 * rows_) {
      rows_ = ceil_div(own, std::max<int64_t>((own + rows_ / 2) / rows_, 1));
    }
  }

  size_t scratch_bytes() const { return static_cast<size_t>(grid.parts() * part_elements()) * sizeof(float); }

  int64_t per_share() const { return ceil_div(ceil_div(tiles_, grid.row_shares), rows_); }

  // In the scratch of `part`. A share's last block may have no tiles.
  Block at(int share, int64_t index, int part, std::byte* scratch) const {
    const Range panels = share_of(ceil_div(y.channels, width_), grid.column_share(share), grid.column_shares);
    const Planes of_x = planes_at(reinterpret_cast<float*>(scratch) + part * part_elements(), x);
    const Range own = share_of(tiles_, grid.row_share(share), grid.row_shares);
    const int64_t first = own.begin + index * rows_;
    Block block = {{first, std::min(first + rows_, own.end)}, index == 0, panels.begin * width_, y, of_x,
                   planes_at(of_x.data + room_of(of_x), y)};
    block.y.taken = std::min(panels.size() * width_, y.channels - block.column);
    return block;
  }

  TiledImages x;
  TiledImages y;
  std::vector<float> zeros;
  Grid grid;

 private:
  // With two planes to spare, for pairs.
  static int64_t room_of(Planes planes) { return (winograd_planes + 2) * planes.plane; }
  int64_t part_elements() const { return room_of(planes_at(nullptr, x)) + room_of(planes_at(nullptr, y)); }

  // Planes, and long rows, are an odd number of lines apart, so that they fall in different cache sets.
  Planes planes_at(float* data, const TiledImages& images) const {
    int64_t lines = ceil_div(images.taken, line);
    if (lines % 8 == 0) ++lines;
    return {data, lines * line, (rows_ * lines | 1) * line};
  }

  int64_t width_ = std::max(product_routines<float>().panel_width, line);
  int64_t tiles_;
  int64_t rows_ = 0;
};

Integers padding_of(const Attributes& attributes) {
  const Integers padding = Window::from(attributes).pads_before;
  return attributes.integer("transposed") != 0 ? Integers{2 - padding[0], 2 - padding[1]} : padding;
}

// The transforms subtract, so they make NaN of an infinity that the direct way keeps.
class DirectFallback {
 public:
  DirectFallback(const Signature& signature, int threads)
      : input_count_(signature.inputs.size()),
        packed_bytes_(direct_packing_bytes(signature, signature.inputs[2].shape)),
        packing_(make_direct_packing(signature, signature.inputs[2].shape, threads)),
        direct_(make_direct_conv(signature, threads)) {}

  size_t scratch_bytes() const { return packed_bytes_ + std::max(packing_->scratch_bytes(), direct_->scratch_bytes()); }

  void run(const Arguments& arguments) const {
    std::vector<std::byte*> inputs(arguments.inputs, arguments.inputs + input_count_);
    inputs[1] = arguments.scratch;
    packing_->run({&inputs[2], &inputs[1], arguments.scratch + packed_bytes_});
    direct_->run({inputs.data(), arguments.outputs, arguments.scratch + packed_bytes_});
  }

 private:
  size_t input_count_;
  size_t packed_bytes_;
  std::unique_ptr<Kernel> packing_;
  std::unique_ptr<Kernel> direct_;
};

template <class T, class Factor>
class WinogradConv final : public Kernel {
 public:
  WinogradConv(const Signature& signature, int threads)
      : blocks_(is_exact ? in_steps(signature.inputs[0]).shape : signature.inputs[0].shape, signature.outputs[0].shape,
                padding_of(signature.node.attributes), 24, threads),
        epilogue_(signature.node),
        depth_(signature.inputs[1].shape[2]),
        weight_plane_(signature.inputs[1].strides[0]) {
    if (!is_exact) fallback_.emplace(signature, threads);
  }

  std::string name() const override { return product_name<Factor>("Winograd convolution", epilogue_.names()); }
  size_t scratch_bytes() const override {
    return std::max(blocks_.scratch_bytes(), fallback_ ? fallback_->scratch_bytes() : 0);
  }

  void run(const Arguments& arguments) override {
    std::atomic<bool> is_finite = true;
    const int64_t per_share = blocks_.per_share();
    share_even_jobs(blocks_.grid.parts(), blocks_.grid.parts() * per_share, 0, [&](JobQueue& queue) {
      while (queue.advance()) {
        const Blocks::Block block = blocks_.at(static_cast<int>(queue.job() / per_share), queue.job() % per_share,
                                               queue.part(), arguments.scratch);
        if (block.tiles.size() > 0 && !convolve(arguments, block)) is_finite = false;
      }
    });
    if (fallback_ && !is_finite) fallback_->run(arguments);
  }

 private:
  static constexpr bool is_exact = std::is_integral_v<T>;
  // What the transforms count as a channel of x.
  using Channel = std::conditional_t<is_exact, T, Factor>;

  bool convolve(const Arguments& arguments, const Blocks::Block& block) const {
    const T* weight = arguments.input<T>(1) + block.column * depth_;
    const auto plane_of = [](Planes planes, int64_t plane) {
      return reinterpret_cast<T*>(planes.data + plane * planes.plane);
    };
    Planes x = block.x_planes;
    if constexpr (sizeof(Channel) < sizeof(T)) x.row /= 2;
    transform_inputs(blocks_.x, arguments.input<Channel>(0), blocks_.zeros.data(), block.tiles, x);
    for (int64_t plane = 0; plane < winograd_planes; ++plane) {
      prefetch_pixels(blocks_.x, arguments.input<Channel>(0), following(block.tiles), plane);
      prefetch_pixels(block.y, arguments.output<T>(), block.tiles, plane);
      if (epilogue_.addend) prefetch_pixels(block.y, arguments.input<T>(*epilogue_.addend), block.tiles, plane);
      multiply_streamed(routines_, {.rows = block.tiles.size(),
                                    .columns = block.y.taken,
                                    .depth = depth_,
                                    .a = {plane_of(x, plane), x.row},
                                    .b = weight + plane * weight_plane_,
                                    .b_step = routines_.panel_width,
                                    .b_panel = depth_ * routines_.panel_width,
                                    .next_b = weight + (plane + 1) % winograd_planes * weight_plane_,
                                    .c = plane_of(block.y_planes, plane),
                                    .c_row = block.y_planes.row});
    }
    T* const y = arguments.output<T>() + block.column;
    if constexpr (is_exact) {
      transform_results(block.y, block.y_planes, block.tiles, y);
      return true;
    } else {
      return transform_results(block.y, block.y_planes, block.tiles,
                               epilogue_.in<T>(arguments).at(block.column, block.column), y);
    }
  }

  const ProductRoutines<T, Factor>& routines_ = product_routines<T, Factor>();
  Blocks blocks_;
  EpilogueInputs epilogue_;
  int64_t depth_;
  ptrdiff_t weight_plane_;
  std::optional<DirectFallback> fallback_;
};

std::unique_ptr<Kernel> make_conv(const Signature& signature, int threads) {
  const DType factor = signature.inputs[0].dtype;
  if (factor == i16) return std::make_unique<WinogradConv<int32_t, int16_t>>(signature, threads);
  if (factor == bf16) return std::make_unique<WinogradConv<float, BFloat16>>(signature, threads);
  return std::make_unique<WinogradConv<float, float>>(signature, threads);
}

// Each share of the tiles has its own sums of the gradient of the transformed weights, [plane, in, out].
template <class Factor>
class WeightGradient final : public Kernel {
 public:
  WeightGradient(const Signature& signature, const Integers& padding, int threads)
      : blocks_(signature.inputs[0].shape, signature.inputs[1].shape, padding, 48 * per_step, threads) {}

  std::string name() const override { return product_name<Factor>("Winograd convolution weight gradient"); }
  size_t scratch_bytes() const override {
    return blocks_.scratch_bytes() +
           static_cast<size_t>(blocks_.grid.row_shares * winograd_planes * sums_plane()) * sizeof(float);
  }

  void run(const Arguments& arguments) override {
    in_parallel(blocks_.grid.parts(), [&](int part) {
      float* sums = sums_of(arguments, blocks_.grid.row_share(part));
      for (int64_t index = 0; index < blocks_.per_share(); ++index) {
        const Blocks::Block block = blocks_.at(part, index, part, arguments.scratch);
        if (block.tiles.size() > 0) add_tiles(arguments, block, sums);
      }
    });
    for_shares(blocks_.x.channels, blocks_.grid.parts(), [&](Range own) {
      for (int64_t first = own.begin; first < own.end; first += finished_inputs) {
        for (int64_t output = 0; output < blocks_.y.channels; output += finished_outputs) {
          finish(arguments, {first, std::min(first + finished_inputs, own.end)},
                 {output, std::min(output + finished_outputs, blocks_.y.channels)});
        }
      }
    });
  }

 private:
  static constexpr int64_t per_step = ProductRoutines<float, Factor>::factors_per_step;
  // At a time.
  static constexpr int64_t finished_inputs = 8;
  static constexpr int64_t finished_outputs = 4 * line;

  int64_t sums_row() const { return ceil_div(blocks_.y.channels, line) * line; }
  int64_t sums_plane() const { return blocks_.x.channels * sums_row() + line; }
  float* sums_of(const Arguments& arguments, int64_t share) const {
    return reinterpret_cast<float*>(arguments.scratch + blocks_.scratch_bytes()) +
           share * winograd_planes * sums_plane();
  }

  // The rows of a plane as steps of a product. In bfloat16 the tiles of its two halves make pairs, which go in the
  // room that the narrow rows leave.
  const float* steps_of(Planes planes, int64_t plane, int64_t tiles) const {
    float* rows = planes.data + plane * planes.plane;
    if constexpr (per_step == 1) return rows;
    const int64_t width = planes.row * per_step;
    const auto* first = reinterpret_cast<const BFloat16*>(rows);
    const int64_t half = tiles / 2 * width;
    float* pairs = planes.data + winograd_planes * planes.plane;
    interleave(pairs, first, first + half, half);
    if (tiles % 2 != 0) interleave(pairs + half, first + 2 * half, nullptr, width);
    return pairs;
  }

  // The front of the room for float32 planes.
  static Planes narrowed(Planes planes) {
    if constexpr (per_step == 1) return planes;
    return {planes.data, planes.row / per_step, (ceil_div(planes.plane / line, per_step) | 1) * line};
  }

  void add_tiles(const Arguments& arguments, const Blocks::Block& block, float* sums) const {
    const auto& [tiles, is_first, column, y, x_planes, dy_planes] = block;
    transform_inputs(blocks_.x, arguments.input<Factor>(0), blocks_.zeros.data(), tiles, narrowed(x_planes));
    transform_gradients(y, arguments.input<Factor>(1) + column, blocks_.zeros.data(), tiles, narrowed(dy_planes));
    for (int64_t plane = 0; plane < winograd_planes; ++plane) {
      prefetch_pixels(blocks_.x, arguments.input<Factor>(0), following(tiles), plane);
      prefetch_pixels(y, arguments.input<Factor>(1), following(tiles), plane);
      routines_.multiply({.rows = blocks_.x.channels,
                          .columns = y.taken,
                          .depth = ceil_div(tiles.size(), per_step),
                          .a = {steps_of(narrowed(x_planes), plane, tiles.size()), 1, x_planes.row},
                          .b = steps_of(narrowed(dy_planes), plane, tiles.size()),
                          .b_step = dy_planes.row,
                          .b_panel = routines_.panel_width,
                          .c = sums + plane * sums_plane() + column,
                          .c_row = sums_row(),
                          .accumulates = !is_first});
    }
  }

  void finish(const Arguments& arguments, Range inputs, Range outputs) const {
    const int64_t width = ceil_div(outputs.size(), line) * line;
    const Loop add = loop_for(ScalarOp::add, f32, f32);
    std::array<float, finished_inputs * places * finished_outputs> weights;
    for (int64_t input = inputs.begin; input < inputs.end; ++input) {
      const ptrdiff_t corner = input * sums_row() + outputs.begin;
      float* own = &weights[(input - inputs.begin) * places * width];
      collect_weight_gradients(own, {sums_of(arguments, 0) + corner, 0, sums_plane()}, width);
      for (int64_t share = 1; share < blocks_.grid.row_shares; ++share) {
        std::array<float, places * finished_outputs> more;
        collect_weight_gradients(more.data(), {sums_of(arguments, share) + corner, 0, sums_plane()}, width);
        add(own, own, more.data(), nullptr, places * width);
      }
    }
    const int64_t row = blocks_.x.channels * places;
    transpose_words(arguments.output<float>() + outputs.begin * row + inputs.begin * places, row, weights.data(), width,
                    outputs.size(), inputs.size() * places);
  }

  const ProductRoutines<float, Factor>& routines_ = product_routines<float, Factor>();
  Blocks blocks_;
};

const bool registered = add_kernels({{"cpu.winograd_conv", make_conv}});

}  // namespace

std::unique_ptr<Kernel> make_winograd_weight_gradient(const Signature& signature, int threads) {
  const Integers padding = Window::from(signature.node.attributes).pads_before;
  if (signature.inputs[0].dtype == bf16) return std::make_unique<WeightGradient<BFloat16>>(signature, padding, threads);
  return std::make_unique<WeightGradient<float>>(signature, padding, threads);
}

Variable lower_winograd_conv(const Node& node, const Variables& inputs) {
  const Variable planes = packed_conv_weight(node, inputs[1], WeightForm::winograd);
  Variables operands = {inputs[0], planes};
  if (is_floating(inputs[0].dtype())) operands.push_back(planes.node().inputs[0]);
  return apply(winograd_conv, operands, conv_attributes(node));
}

}  // namespace weft::cpu
