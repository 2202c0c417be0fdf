#include "weft/kernels/cpu/conv_weights.h"

#include <algorithm>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/primitives.h"
#include "weft/kernels/cpu/kernel_table.h"
#include "weft/kernels/cpu/operators.h"
#include "weft/kernels/cpu/pair_packing.h"
#include "weft/kernels/cpu/vector_loops.h"
#include "weft/kernels/cpu/winograd_transforms.h"

namespace weft::cpu {
namespace {

// Of one group of a weight [out, in / groups, window...].
template <class Size>
struct Sizes {
  Sizes(const std::vector<Size>& weight, int64_t groups, bool is_transposed, DType factor)
      : channels(is_transposed ? weight[0] / groups : weight[1]),
        columns(is_transposed ? weight[1] : weight[0] / groups),
        places(element_count(std::vector<Size>(weight.begin() + 2, weight.end()))),
        steps(size_of(factor) == 2 ? channels / 2 : channels),
        panels((columns + panel_width_of(factor) - 1) / panel_width_of(factor)) {}

  Size channels;  // That are summed.
  Size columns;
  Size places;
  Size steps;
  Size panels;
};

struct Packing {
  Packing(const Attributes& attributes, const Shape& weight, DType factor, WeightForm form)
      : groups(attributes.integer("groups")),
        is_transposed(attributes.integer("transposed") != 0),
        sizes(weight, groups, is_transposed, factor),
        factor(factor),
        form(form) {}

  int64_t groups;
  bool is_transposed;
  Sizes<int64_t> sizes;
  DType factor;
  WeightForm form;
};

// A job is some channels of one panel. They pass through a tile of [channels, places, panel width].
// Factors of 16 bits, of either kind, are rounded there and then paired.
template <class T, bool is_paired>
class WeightPacker final : public Kernel {
 public:
  WeightPacker(const Packing& packing, int threads)
      : packing_(packing),
        parts_(static_cast<int>(
            std::min<int64_t>(jobs(), parts_for(static_cast<double>(jobs() * tile_elements()), threads)))) {}

  std::string name() const override { return is_winograd() ? "pack Winograd weight" : "pack convolution weight"; }
  size_t scratch_bytes() const override { return static_cast<size_t>(parts_) * part_bytes(); }

  void run(const Arguments& arguments) override {
    in_parallel(parts_, [&](int part) {
      T* tile = reinterpret_cast<T*>(arguments.scratch + static_cast<size_t>(part) * part_bytes());
      const Range own = share_of(jobs(), part, parts_);
      for (int64_t job = own.begin; job < own.end; ++job) {
        const int64_t first = job % chunks() * chunk_;
        const Range channels = {first, std::min(first + chunk_, sizes_.channels)};
        gather(tile, arguments.input<T>(0), job / chunks(), channels);
        spread(arguments.output<T>(), tile, job / chunks(), channels);
      }
    });
  }

 private:
  bool is_winograd() const { return packing_.form == WeightForm::winograd; }
  int64_t planes() const { return is_winograd() ? winograd_planes : sizes_.places; }
  int64_t chunks() const { return ceil_div(sizes_.channels, chunk_); }
  int64_t jobs() const { return packing_.groups * sizes_.panels * chunks(); }
  int64_t tile_elements() const { return chunk_ * planes() * width_; }
  size_t part_bytes() const {
    const size_t tiles = is_winograd() || is_paired ? 2 : 1;
    return cache_aligned(tiles * static_cast<size_t>(tile_elements()) * sizeof(T));
  }

  // Panels count through all the groups.
  void gather(T* tile, const T* weight, int64_t panel, Range channels) const {
    const int64_t places = sizes_.places;
    const int64_t column = panel % sizes_.panels * width_;
    const int64_t columns = std::min(width_, sizes_.columns - column);
    const T* group = weight + panel / sizes_.panels * sizes_.channels * sizes_.columns * places;
    const auto transpose = routines_.pack;
    if (!packing_.is_transposed) {
      const Matrix<T> source = {group, 1, sizes_.channels * places};
      return transpose(tile, source.at(channels.begin * places, column), channels.size() * places, columns);
    }
    for (int64_t channel = channels.begin; channel < channels.end; ++channel, tile += places * width_) {
      transpose(tile, {group + (channel * sizes_.columns + column) * places, 1, places}, places, columns);
    }
  }

  void spread(T* packed, T* tile, int64_t panel, Range channels) const {
    T* spare = tile + tile_elements();
    if constexpr (std::is_same_v<T, float>) {
      if (is_winograd()) {
        transform_weights(spare, tile, channels.size(), width_, packing_.is_transposed);
        std::swap(tile, spare);
      }
    }
    if constexpr (is_paired) {
      loop_for(ScalarOp::cast, f32, packing_.factor)(spare, tile, nullptr, nullptr,
                                                     channels.size() * planes() * width_);
      tile = spare;
    }
    const int64_t first_step = is_paired ? channels.begin / 2 : channels.begin;
    const bool flips = packing_.is_transposed && !is_winograd();
    for (int64_t plane = 0; plane < planes(); ++plane) {
      const int64_t index = is_winograd() ? plane * sizes_.panels + panel : panel * planes() + plane;
      T* target = packed + (index * sizes_.steps + first_step) * width_;
      const ptrdiff_t start = (flips ? planes() - 1 - plane : plane) * width_;
      if constexpr (is_paired) {
        pack_pairs(target, {reinterpret_cast<BFloat16*>(tile) + start, planes() * width_}, channels.size(), width_);
      } else {
        routines_.pack(target, {tile + start, planes() * width_}, channels.size(), width_);
      }
    }
  }

  const ProductRoutines<T>& routines_ = product_routines<T>();
  Packing packing_;
  const Sizes<int64_t>& sizes_ = packing_.sizes;
  int64_t width_ = routines_.panel_width;
  // The channels of a tile: about 4,096 elements, which fit the first-level cache. No pair of factors is split.
  int64_t chunk_ = std::min(sizes_.channels, 8 * std::max<int64_t>(512 / (planes() * width_), 1));
  int parts_;
};

std::unique_ptr<Kernel> make_packer(const Packing& packing, int threads) {
  if (size_of(packing.factor) == 2) return std::make_unique<WeightPacker<float, true>>(packing, threads);
  if (packing.factor == f32) return std::make_unique<WeightPacker<float, false>>(packing, threads);
  return std::make_unique<WeightPacker<double, false>>(packing, threads);
}

std::unique_ptr<Kernel> make_kernel(const Signature& signature, int threads) {
  const Attributes& attributes = signature.node.attributes;
  const auto form = static_cast<WeightForm>(attributes.integer("form"));
  return make_packer({attributes, signature.inputs[0].shape, attributes.dtype(), form}, threads);
}

Packing direct_packing(const Signature& signature, const Shape& weight) {
  return {signature.node.attributes, weight, signature.inputs[0].dtype, WeightForm::direct};
}

const bool registered = add_kernels({{"cpu.pack_conv_weight", make_kernel}});

}  // namespace

Variable packed_conv_weight(const Node& node, const Variable& weight, WeightForm form) {
  const int64_t groups = node.attributes.integer("groups");
  const bool is_transposed = node.is(op::conv_data_gradient);
  const Sizes<Dim> sizes(weight.dims(), groups, is_transposed, weight.dtype());
  const int64_t width = panel_width_of(weight.dtype());
  const Dims dims = form == WeightForm::winograd ? Dims{winograd_planes, sizes.panels, sizes.steps, width}
                                                 : Dims{groups, sizes.panels, sizes.places * sizes.steps, width};
  Variable floats = weight.dtype() == i16 ? cast(weight, f32) : widen(weight);
  if (weight.dtype() == i16 && form == WeightForm::winograd) floats = floats * (1 << winograd_fraction_bits);
  return apply(pack_conv_weight, {floats},
               {{"dims", dims},
                {"dtype", weight.dtype()},
                {"form", static_cast<int64_t>(form)},
                {"groups", groups},
                {"transposed", int64_t{is_transposed}}});
}

std::unique_ptr<Kernel> make_direct_packing(const Signature& signature, const Shape& weight, int threads) {
  return make_packer(direct_packing(signature, weight), threads);
}

size_t direct_packing_bytes(const Signature& signature, const Shape& weight) {
  const auto [groups, is_transposed, sizes, factor, form] = direct_packing(signature, weight);
  const int64_t count = groups * sizes.panels * sizes.places * sizes.steps * panel_width_of(factor);
  return cache_aligned(static_cast<size_t>(count) * size_of(arithmetic_type(factor)));
}

}  // namespace weft::cpu
