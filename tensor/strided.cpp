#include "weft/tensor/strided.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>

#include "weft/tensor/text.h"

namespace weft {
namespace {

// The side of a square whose cache lines stay in L1 while it is transposed.
constexpr int64_t tile_size = 32;

// Strides are in bytes.
struct Axis {
  int64_t size = 1;
  int64_t target_stride = 0;
  int64_t source_stride = 0;
};

// A copy as the fewest nested loops around a block of bytes. Outer loops come first, and the target is walked forwards.
class Loops {
 public:
  Loops(const Strides& target_strides, const Layout& source) {
    const auto element_bytes = static_cast<int64_t>(size_of(source.dtype));
    for (size_t axis = 0; axis < source.shape.size(); ++axis) {
      if (source.shape[axis] == 1) continue;
      insert({source.shape[axis], target_strides[axis] * element_bytes, source.strides[axis] * element_bytes});
    }
    merge_neighbours();
    const bool is_gapless = count_ > 0 && axes_[count_ - 1].target_stride == element_bytes &&
                            axes_[count_ - 1].source_stride == element_bytes;
    block_bytes_ = is_gapless ? take_innermost().size * element_bytes : element_bytes;
  }

  int64_t block_bytes() const { return block_bytes_; }

  // These remove a loop for the caller to run, and give a single pass if none is left.
  Axis take_innermost() { return count_ == 0 ? Axis{} : axes_[--count_]; }
  Axis take_closest_in_source() {
    if (count_ == 0) return {};
    const std::span axes(axes_.data(), count_);
    const auto closest = std::ranges::min_element(axes, {}, [](const Axis& a) { return std::abs(a.source_stride); });
    std::rotate(closest, closest + 1, axes.end());
    return take_innermost();
  }

  // Calls `visit(target offset, source offset)` for each pass of the loops that are left.
  template <class Visit>
  void run(const Visit& visit) const {
    run_from(0, target_start_, source_start_, visit);
  }

 private:
  void insert(Axis axis) {
    if (axis.target_stride < 0) {
      target_start_ += (axis.size - 1) * axis.target_stride;
      source_start_ += (axis.size - 1) * axis.source_stride;
      axis = {axis.size, -axis.target_stride, -axis.source_stride};
    }
    size_t place = count_++;
    for (; place > 0 && axes_[place - 1].target_stride < axis.target_stride; --place) axes_[place] = axes_[place - 1];
    axes_[place] = axis;
  }

  void merge_neighbours() {
    size_t kept = 0;
    for (Axis axis : std::span(axes_.data(), count_)) {
      if (kept > 0 && axes_[kept - 1].target_stride == axis.size * axis.target_stride &&
          axes_[kept - 1].source_stride == axis.size * axis.source_stride) {
        axis.size *= axes_[--kept].size;
      }
      axes_[kept++] = axis;
    }
    count_ = kept;
  }

  template <class Visit>
  void run_from(size_t depth, int64_t target, int64_t source, const Visit& visit) const {
    if (depth == count_) return visit(target, source);
    const Axis& axis = axes_[depth];
    for (int64_t i = 0; i < axis.size; ++i) {
      run_from(depth + 1, target + i * axis.target_stride, source + i * axis.source_stride, visit);
    }
  }

  std::array<Axis, max_rank> axes_;
  size_t count_ = 0;
  int64_t block_bytes_ = 0;
  int64_t target_start_ = 0;
  int64_t source_start_ = 0;
};

template <size_t block_bytes>
void copy_tiles(std::byte* target, const std::byte* source, Axis rows, Axis columns) {
  const bool transposes = std::abs(rows.source_stride) < std::abs(columns.source_stride);
  const int64_t width = transposes ? tile_size : columns.size;
  for (int64_t top = 0; top < rows.size; top += tile_size) {
    const int64_t bottom = std::min(top + tile_size, rows.size);
    for (int64_t left = 0; left < columns.size; left += width) {
      const int64_t right = std::min(left + width, columns.size);
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) {
          std::memcpy(target + (row * rows.target_stride + column * columns.target_stride),
                      source + (row * rows.source_stride + column * columns.source_stride), block_bytes);
        }
      }
    }
  }
}

// Blocks of a size that one instruction moves.
template <size_t block_bytes>
void copy_small_blocks(std::byte* target, const std::byte* source, Loops& loops) {
  const Axis columns = loops.take_innermost();
  const Axis rows = loops.take_closest_in_source();
  loops.run([&](int64_t to, int64_t from) { copy_tiles<block_bytes>(target + to, source + from, rows, columns); });
}

}  // namespace

Extent extent_of(const Layout& layout) {
  const auto element_bytes = static_cast<int64_t>(size_of(layout.dtype));
  Extent extent = {0, element_bytes};
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    int64_t& side = layout.strides[axis] < 0 ? extent.begin : extent.end;
    int64_t reach = 0;
    if (__builtin_mul_overflow(layout.shape[axis] - 1, layout.strides[axis], &reach) ||
        __builtin_mul_overflow(reach, element_bytes, &reach) || __builtin_add_overflow(side, reach, &side) ||
        __builtin_sub_overflow(extent.end, extent.begin, &reach)) {
      fail("the offsets of shape {} with strides {} overflow 64 bits", layout.shape, layout.strides);
    }
  }
  return extent;
}

void for_each_block(const Layout& layout, const std::function<void(Extent)>& visit) {
  const Loops loops(layout.strides, layout);
  loops.run([&](int64_t offset, int64_t) { visit({offset, offset + loops.block_bytes()}); });
}

void copy_strided(std::byte* target, const Strides& target_strides, const std::byte* source, const Layout& layout) {
  Loops loops(target_strides, layout);
  switch (const auto bytes = static_cast<size_t>(loops.block_bytes())) {
    case 1: return copy_small_blocks<1>(target, source, loops);
    case 2: return copy_small_blocks<2>(target, source, loops);
    case 4: return copy_small_blocks<4>(target, source, loops);
    case 8: return copy_small_blocks<8>(target, source, loops);
    case 16: return copy_small_blocks<16>(target, source, loops);
    default: return loops.run([&](int64_t to, int64_t from) { std::memcpy(target + to, source + from, bytes); });
  }
}

}  // namespace weft
