#include "weft/kernels/cpu/block_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "weft/kernels/cpu/pair_packing.h"
#include "weft/kernels/cpu/transposing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/block_product.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/product_tiles.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class T>
using TileRoutine = void (*)(const BlockProduct<T>&, const Strip<T>&, ptrdiff_t, int64_t);

template <class T, class Factor, size_t index>
constexpr TileRoutine<T> tile_routine() {
  constexpr size_t rows = index / panel_vectors + 1;
  constexpr size_t vectors = index % panel_vectors + 1;
  if constexpr (rows > wide_strip_rows && vectors == panel_vectors) {
    return nullptr;
  } else {
    return multiply_tile<T, Factor, rows, vectors>;
  }
}

template <class T, class Factor, size_t... indices>
constexpr auto tile_routines(std::index_sequence<indices...> /*all*/) {
  return std::array{tile_routine<T, Factor, indices>()...};
}

// Long rows are left to the processor.
template <class T>
HWY_INLINE void prefetch_factors(const BlockProduct<T>& product, int64_t first_row, int64_t rows) {
  if (product.a_rows != nullptr || product.a.column != 1 || product.depth > 16 * line<T>) return;
  for (int64_t row = first_row; row < std::min(first_row + rows, product.rows); ++row) {
    for (int64_t step = 0; step < product.depth; step += line<T>) __builtin_prefetch(product.a.at(row, step).data);
  }
}

// Multiplies the rows from `first` on that slide, if they are enough for a strip, and says how many it took.
template <class T, class Factor>
HWY_INLINE int64_t multiply_sliding_strip(const BlockProduct<T>& product, int64_t first, int64_t left) {
  static constexpr auto routines = []<size_t... extra>(std::index_sequence<extra...>) {
    return std::array{multiply_sliding_tile<T, Factor, max_strip_rows + extra>...};
  }(std::make_index_sequence<max_sliding_rows - max_strip_rows + 1>());
  const ptrdiff_t* starts = product.a_rows + first;
  const ptrdiff_t pixel = product.depth / 3;
  const int64_t most = std::min(left, max_sliding_rows + max_strip_rows);
  int64_t rows = 1;
  while (rows < most && starts[rows] - starts[rows - 1] == pixel) ++rows;
  if (rows < max_strip_rows) return 0;
  if (rows > max_sliding_rows) rows -= max_strip_rows;  // Which leaves enough for another.
  Strip<T> strip;
  strip.a[0] = product.a.data + starts[0];
  std::copy_n(product.c_rows + first, rows, strip.c.begin());
  routines[rows - max_strip_rows](product, strip);
  return rows;
}

// Multiplies the whole panels of a strip if a routine with constant strides fits, and says how many it took.
template <class T, class Factor>
HWY_INLINE int64_t multiply_packed_strip(const BlockProduct<T>& product, const Strip<T>& strip, int64_t rows) {
  static constexpr auto routines = []<size_t... fewer>(std::index_sequence<fewer...>) {
    return std::array{multiply_packed_tiles<T, Factor, wide_strip_rows - fewer, 1>...};
  }(std::make_index_sequence<3>());
  const int64_t panels = product.columns / panel_width<T>;
  if (panels == 0 || product.b_step != panel_width<T> || strip.wanted_step * steps_per_turn > line<T>) return 0;
  if (product.a.column == 1 && wide_strip_rows - rows < std::ssize(routines)) {
    routines[wide_strip_rows - rows](product, strip, panels * panel_width<T>);
  } else if (product.a.column == wide_strip_rows && rows == wide_strip_rows) {
    multiply_packed_tiles<T, Factor, wide_strip_rows, wide_strip_rows>(product, strip, panels * panel_width<T>);
  } else {
    return 0;
  }
  return panels;
}

template <class T, class Factor>
HWY_INLINE void multiply_strip(const BlockProduct<T>& product, const Strip<T>& strip, int64_t rows) {
  static constexpr auto routines = tile_routines<T, Factor>(std::make_index_sequence<max_strip_rows * panel_vectors>());
  int64_t panel = 0;
  if constexpr (sizeof(T) == 4) panel = multiply_packed_strip<T, Factor>(product, strip, rows);
  for (int64_t column = panel * panel_width<T>; column < product.columns; column += panel_width<T>, ++panel) {
    const int64_t vectors = (std::min(product.columns - column, panel_width<T>) + lanes_of<T> - 1) / lanes_of<T>;
    routines[(rows - 1) * panel_vectors + vectors - 1](product, strip, panel * product.b_panel, column);
  }
}

template <class T, class Factor = T>
void multiply(const BlockProduct<T>& product) {
  const int64_t most = product.columns > panel_width<T> - lanes_of<T> ? wide_strip_rows : max_strip_rows;
  const int64_t steps = product.depth * std::ssize(product.stretches);
  // A deep tile takes long enough for its own lines to arrive. A shallow one asks for those of a later strip.
  const int64_t lead = steps >= 64 ? 0 : 2 * most;
  const bool may_slide = product.columns <= lanes_of<T> && product.a_rows != nullptr && product.c_rows != nullptr &&
                         product.a.column == 1 && product.depth % 3 == 0;
  // The last strips fetch the next B, each a share of every panel: as many as there are, since memory is slow.
  const auto strips = static_cast<uint64_t>((product.rows + most - 1) / most);
  const int64_t fetched = std::clamp<int64_t>(panel_width<T> / std::bit_floor(strips | 1), 1, line<T>);
  const auto c_of = [&](int64_t row) { return product.c_rows != nullptr ? product.c_rows[row] : row * product.c_row; };

  Strip<T> strip;
  std::array<ptrdiff_t, max_strip_rows> later_c;
  if (product.is_cold) strip.later_c = lead == 0 ? strip.c.data() : later_c.data();
  const int64_t end = std::min(product.rows, product.end_row);
  for (int64_t first = product.first_row, rows = 0; first < end; first += rows) {
    const int64_t left = end - first;
    if constexpr (has_sliding_strips && std::is_same_v<T, float>) {
      rows = may_slide ? multiply_sliding_strip<T, Factor>(product, first, left) : 0;
      if (rows != 0) continue;
    }
    // The last two strips share their rows evenly, since a thin one is slow.
    rows = left <= most ? left : std::min(most, (left + 1) / 2);
    for (int64_t row = first; row < first + rows; ++row) {
      strip.a[row - first] = product.a.data + (product.a_rows != nullptr ? product.a_rows[row] : row * product.a.row);
      strip.c[row - first] = c_of(row);
    }
    for (int64_t i = 0; strip.later_c == later_c.data() && i < rows; ++i) {
      later_c[i] = c_of(std::min(first + lead + i, product.rows - 1));
    }
    strip.wanted = product.b;
    strip.wanted_step = 0;
    if (const int64_t share = product.next_b != nullptr ? (product.rows - first - 1) / most * fetched : panel_width<T>;
        share < panel_width<T>) {
      strip.wanted = product.next_b + share * steps;
      strip.wanted_step = fetched;
    }
    if (product.is_cold) prefetch_factors(product, first + std::max(lead, rows), rows);
    multiply_strip<T, Factor>(product, strip, rows);
  }
}

template <class T, int64_t width>
void pack(T* panels, Matrix<T> b, int64_t depth, int64_t columns) {
  const int64_t copied = b.column == 1 ? columns / width * width : 0;
  // A few rows at a time, so that reads and writes both run along cache lines.
  for (int64_t first = 0; first < depth; first += 8) {
    for (int64_t column = 0; column < copied; column += width) {
      T* const target = panels + column * depth + first * width;
      // Narrow panels are too many for the processor to follow.
      if constexpr (width == wide_strip_rows) {
        unrolled<8 * width / line<T>>(
            [&](auto i) WEFT_INLINE_LAMBDA { prefetch_for_writing(target + 8 * width + i * line<T>); });
      }
      const auto copy = [&](int64_t step) WEFT_INLINE_LAMBDA {
        hwy::CopyBytes<width * sizeof(T)>(b.at(first + step, column).data, target + step * width);
      };
      if (width == wide_strip_rows && first + 8 <= depth) {
        unrolled<8>(copy);
      } else {
        for (int64_t step = 0; step < std::min<int64_t>(8, depth - first); ++step) copy(step);
      }
    }
  }
  for (int64_t column = copied; column < columns; column += width) {
    T* panel = panels + column * depth;
    const int64_t count = std::min(width, columns - column);
    if (count < width) std::fill_n(panel, depth * width, T{0});
    if (sizeof(T) == 4 && b.row == 1) {
      transpose_words(panel, width, b.at(0, column).data, b.column, depth, count);
      continue;
    }
    for (int64_t step = 0; step < depth; ++step) {
      for (int64_t i = 0; i < count; ++i) panel[step * width + i] = *b.at(step, column + i).data;
    }
  }
}

// Packing only moves bits.
template <auto pack_halves>
void pack_integers(int32_t* panels, Matrix<int16_t> b, int64_t depth, int64_t columns) {
  pack_halves(reinterpret_cast<float*>(panels), {reinterpret_cast<const BFloat16*>(b.data), b.row, b.column}, depth,
              columns);
}

template <class T>
constexpr ProductRoutines<T> routines = {lanes_of<T>, panel_width<T>, multiply<T>, pack<T, panel_width<T>>,
                                         pack<T, wide_strip_rows>};

}  // namespace

const ProductRoutines<float>* float_routines() { return &routines<float>; }
const ProductRoutines<double>* double_routines() { return &routines<double>; }

const ProductRoutines<int32_t, int16_t>* integer_routines() {
  static constexpr ProductRoutines<int32_t, int16_t> pairs = {lanes_of<int32_t>, panel_width<int32_t>,
                                                              multiply<int32_t, int16_t>, pack_integers<pack_pairs>,
                                                              pack_integers<pack_pair_strips>};
  return &pairs;
}

const ProductRoutines<float, BFloat16>* pair_routines() {
#if HWY_TARGET == HWY_AVX3
  static constexpr ProductRoutines<float, BFloat16> pairs = {lanes_of<float>, panel_width<float>,
                                                             multiply<float, BFloat16>, pack_pairs, pack_pair_strips};
  return &pairs;
#else
  return nullptr;
#endif
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(float_routines);
HWY_EXPORT(double_routines);
HWY_EXPORT(pair_routines);
HWY_EXPORT(integer_routines);

template <>
const ProductRoutines<int32_t, int16_t>& product_routines() {
  return *HWY_DYNAMIC_DISPATCH(integer_routines)();
}

template <>
const ProductRoutines<float>& product_routines() {
  return *HWY_DYNAMIC_DISPATCH(float_routines)();
}

template <>
const ProductRoutines<double>& product_routines() {
  return *HWY_DYNAMIC_DISPATCH(double_routines)();
}

template <>
const ProductRoutines<float, BFloat16>& product_routines() {
  return *HWY_DYNAMIC_DISPATCH(pair_routines)();
}

}  // namespace weft::cpu
#endif
