#include "weft/kernels/cpu/block_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "weft/kernels/cpu/pair_packing.h"
#include "weft/kernels/cpu/prefetch.h"
#include "weft/kernels/cpu/transposing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/block_product.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Six rows of sums, a row of B and an element of A fill the registers: 16 on AVX2, 32 on AVX-512 and NEON.
constexpr size_t panel_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t max_strip_rows = 8;  // With a narrower panel.
// Of a strip whose rows overlap. Only AVX-512 has both the registers for one, and vectors as wide as a layer.
constexpr int64_t max_sliding_rows = 16;
constexpr bool has_sliding_strips = HWY_TARGET <= HWY_AVX3;

template <class T>
constexpr auto lanes_of = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
template <class T>
constexpr int64_t panel_width = lanes_of<T> * panel_vectors;

template <class T>
constexpr int64_t line = 64 / sizeof(T);

template <class T>
struct Strip {
  std::array<const T*, max_strip_rows> a;
  ptrdiff_t a_step = 0;
  std::array<ptrdiff_t, max_sliding_rows> c;
  const T* wanted = nullptr;  // What is fetched meanwhile,
  ptrdiff_t wanted_step = 0;  // and how much of it in each step: at most a line.
};

// The epilogue of a tile whose last vector is not whole.
template <class T>
HWY_NOINLINE void finish_ragged(const BlockProduct<T>& product, const T* sums, std::span<const ptrdiff_t> rows,
                                int64_t first_column) {
  const hn::ScalableTag<T> d;
  const auto [bias, addend, relu, ceiling] = product.epilogue;
  for (const ptrdiff_t row : rows) {
    for (int64_t column = first_column; column < product.columns; column += lanes_of<T>, sums += lanes_of<T>) {
      const auto count = static_cast<size_t>(product.columns - column);
      auto sum = hn::Load(d, sums);
      if (product.accumulates) sum += hn::LoadN(d, product.c + row + column, count);
      if (bias != nullptr) sum += hn::LoadN(d, bias + column, count);
      if (addend != nullptr) sum += hn::LoadN(d, addend + row + column, count);
      if (relu) sum = rectified(sum, ceiling);
      if (count < lanes_of<T>) {
        store_first(sum, product.c + row + column, count);
      } else {
        hn::StoreU(sum, d, product.c + row + column);
      }
    }
  }
}

// The intrinsic would need a Highway target of its own, and so a further copy of every vector function.
template <class Factor, class Lanes>
HWY_INLINE Lanes multiply_add(Lanes a, Lanes b, Lanes sum) {
  if constexpr (std::is_same_v<Factor, BFloat16>) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  } else if constexpr (std::is_same_v<Factor, int16_t>) {
    const hn::DFromV<Lanes> d;
    const hn::Repartition<int16_t, decltype(d)> halves;
    sum += hn::WidenMulPairwiseAdd(d, hn::BitCast(halves, a), hn::BitCast(halves, b));
#if HWY_ARCH_X86
    asm("" : "+v"(sum.raw));  // Or the compiler reorders the integer additions, and spills.
#endif
    return sum;
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// A pair need not be aligned as a float is.
template <class T>
HWY_INLINE auto broadcast_from(const T* address) {
  T element;
  hwy::CopyBytes<sizeof(T)>(address, &element);
  return hn::Set(hn::ScalableTag<T>(), element);
}

template <size_t rows, size_t vectors, class T, class Sums>
HWY_INLINE void finish_tile(const BlockProduct<T>& product, const Strip<T>& strip, Sums& sums, int64_t column) {
  const hn::ScalableTag<T> d;
  using Lanes = hn::Vec<decltype(d)>;
  const auto for_sums = [&](const auto& body) WEFT_INLINE_LAMBDA {
    unrolled<rows * vectors>([&](auto i) WEFT_INLINE_LAMBDA {
      constexpr auto across = static_cast<int64_t>(i % vectors) * lanes_of<T>;
      body(sums[i], strip.c[i / vectors] + across, across);
    });
  };
  if (column + static_cast<int64_t>(vectors) * lanes_of<T> > product.columns) {
    alignas(64) std::array<T, rows * vectors * lanes_of<T>> ragged;
    unrolled<rows * vectors>([&](auto i) WEFT_INLINE_LAMBDA { hn::Store(sums[i], d, &ragged[i * lanes_of<T>]); });
    return finish_ragged(product, ragged.data(), std::span(strip.c).first(rows), column);
  }
  const auto add = [&](const T* terms) WEFT_INLINE_LAMBDA {
    for_sums([&](Lanes& sum, ptrdiff_t at, int64_t) WEFT_INLINE_LAMBDA { sum += hn::LoadU(d, terms + at); });
  };
  const Epilogue<T>& epilogue = product.epilogue;
  T* const c = product.c + column;
  if (product.accumulates) add(c);
  if (const T* bias = epilogue.bias) {
    for_sums([&](Lanes& sum, ptrdiff_t, int64_t across)
                 WEFT_INLINE_LAMBDA { sum += hn::LoadU(d, bias + column + across); });
  }
  if (epilogue.addend != nullptr) add(epilogue.addend + column);
  if (epilogue.relu) {
    for_sums([&](Lanes& sum, ptrdiff_t, int64_t) WEFT_INLINE_LAMBDA { sum = rectified(sum, epilogue.ceiling); });
  }
  for_sums([&](Lanes& sum, ptrdiff_t at, int64_t) WEFT_INLINE_LAMBDA { hn::StoreU(sum, d, c + at); });
}

template <class T, class Factor, size_t rows, size_t vectors>
void multiply_tile(const BlockProduct<T>& product, const Strip<T>& strip, const T* panel, int64_t column) {
  const hn::ScalableTag<T> d;
  using Lanes = hn::Vec<decltype(d)>;
  // With few sums the additions would wait for each other, so even and odd steps get their own.
  constexpr size_t chains = rows * vectors <= 6 ? 2 : 1;
  std::array<Lanes, chains * rows * vectors> sums;
  unrolled<sums.size()>([&](auto i) WEFT_INLINE_LAMBDA { sums[i] = hn::Zero(d); });

  const ptrdiff_t a_step = strip.a_step;
  const ptrdiff_t b_step = product.b_step;
  const T* wanted = strip.wanted;
  const ptrdiff_t wanted_step = strip.wanted_step;
  for (const Stretch& stretch : product.stretches) {
    const T* b = panel + stretch.b;
    ptrdiff_t at = stretch.a;
    const auto step = [&](auto chain) WEFT_INLINE_LAMBDA {
      std::array<Lanes, vectors> across;
      unrolled<vectors>([&](auto v) WEFT_INLINE_LAMBDA { across[v] = hn::LoadU(d, b + v * lanes_of<T>); });
      unrolled<rows>([&](auto row) WEFT_INLINE_LAMBDA {
        const Lanes factor = broadcast_from(strip.a[row] + at);
        unrolled<vectors>([&](auto v) WEFT_INLINE_LAMBDA {
          Lanes& sum = sums[(chain % chains * rows + row) * vectors + v];
          sum = multiply_add<Factor>(factor, across[v], sum);
        });
      });
      __builtin_prefetch(wanted, 0, 2);
      wanted += wanted_step;
      at += a_step;
      b += b_step;
      asm("" : "+r"(wanted), "+r"(at), "+r"(b));  // Or the compiler keeps these for each step, and spills.
    };
    for (int64_t pairs = product.depth / 2; pairs > 0; --pairs) unrolled<2>(step);
    if (product.depth % 2 != 0) unrolled<1>(step);
  }

  if constexpr (chains == 2)
    unrolled<rows * vectors>([&](auto i) WEFT_INLINE_LAMBDA { sums[i] += sums[rows * vectors + i]; });
  finish_tile<rows, vectors>(product, strip, sums, column);
}

// One vector of columns leaves a load for each multiply-add, which is too many. But where the rows are windows of three
// pixels that slide by one, each element of A serves three rows.
template <class T, class Factor, size_t rows>
void multiply_sliding_tile(const BlockProduct<T>& product, const Strip<T>& strip) {
  const hn::ScalableTag<T> d;
  using Lanes = hn::Vec<decltype(d)>;
  std::array<Lanes, rows> sums;
  unrolled<rows>([&](auto row) WEFT_INLINE_LAMBDA { sums[row] = hn::Zero(d); });
  const ptrdiff_t pixel = product.depth / 3;
  const ptrdiff_t b_step = product.b_step;
  for (const Stretch& stretch : product.stretches) {
    for (ptrdiff_t step = 0; step < pixel; ++step) {
      std::array<Lanes, 3> weights;
      unrolled<3>([&](auto place) WEFT_INLINE_LAMBDA {
        weights[place] = hn::LoadU(d, product.b + stretch.b + (static_cast<ptrdiff_t>(place) * pixel + step) * b_step);
      });
      const T* a = strip.a[0] + stretch.a + step;
      unrolled<rows + 2>([&](auto i) WEFT_INLINE_LAMBDA {
        const Lanes factor = broadcast_from(a);
        a += pixel;
        asm("" : "+r"(a));  // Or the compiler keeps every pixel's address, more than the registers hold.
        unrolled<3>([&](auto place) WEFT_INLINE_LAMBDA {
          constexpr size_t row = decltype(i)::value - place;
          if constexpr (row < rows) sums[row] = multiply_add<Factor>(factor, weights[place], sums[row]);
        });
      });
    }
  }
  finish_tile<rows, 1>(product, strip, sums, 0);
}

template <class T>
using TileRoutine = void (*)(const BlockProduct<T>&, const Strip<T>&, const T*, int64_t);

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

// Asks for the lines of C and of the addend that a tile will need.
template <class T>
HWY_INLINE void prefetch_results(const BlockProduct<T>& product, int64_t first_row, int64_t rows, int64_t column) {
  const int64_t end = std::min(product.columns, column + panel_width<T>);
  const T* const addend = product.epilogue.addend;
  for (int64_t row = first_row; row < std::min(first_row + rows, product.rows); ++row) {
    const ptrdiff_t start = product.c_rows != nullptr ? product.c_rows[row] : row * product.c_row;
    for (ptrdiff_t at = start + column; at < start + end; at += line<T>) {
      prefetch_for_writing(product.c + at);
      if (addend != nullptr) __builtin_prefetch(addend + at);
    }
  }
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
HWY_INLINE int64_t multiply_sliding_strip(const BlockProduct<T>& product, int64_t first) {
  static constexpr auto routines = []<size_t... extra>(std::index_sequence<extra...>) {
    return std::array{multiply_sliding_tile<T, Factor, max_strip_rows + extra>...};
  }(std::make_index_sequence<max_sliding_rows - max_strip_rows + 1>());
  const ptrdiff_t* starts = product.a_rows + first;
  const ptrdiff_t pixel = product.depth / 3;
  const int64_t most = std::min(product.rows - first, max_sliding_rows + max_strip_rows);
  int64_t rows = 1;
  while (rows < most && starts[rows] - starts[rows - 1] == pixel) ++rows;
  if (rows < max_strip_rows) return 0;
  if (rows > max_sliding_rows) rows -= max_strip_rows;  // Which leaves enough for another.
  Strip<T> strip;
  strip.a[0] = product.a.data + starts[0];
  std::copy_n(product.c_rows + first, rows, strip.c.begin());
  prefetch_results(product, first, rows, 0);
  routines[rows - max_strip_rows](product, strip);
  return rows;
}

template <class T, class Factor = T>
void multiply(const BlockProduct<T>& product) {
  static constexpr auto routines = tile_routines<T, Factor>(std::make_index_sequence<max_strip_rows * panel_vectors>());
  const int64_t most = product.columns > panel_width<T> - lanes_of<T> ? wide_strip_rows : max_strip_rows;

  const int64_t steps = product.depth * std::ssize(product.stretches);
  // A deep tile takes long enough for its own lines to arrive. A shallow one asks for those of a later strip.
  const int64_t lead = steps >= 64 ? 0 : 2 * most;
  const bool may_slide = product.columns <= lanes_of<T> && product.a_rows != nullptr && product.c_rows != nullptr &&
                         product.a.column == 1 && product.depth % 3 == 0;
  // The last strips fetch the next B, each a share of every panel: as many as there are, since memory is slow.
  const auto strips = static_cast<uint64_t>((product.rows + most - 1) / most);
  const int64_t fetched = std::clamp<int64_t>(panel_width<T> / std::bit_floor(strips | 1), 1, line<T>);
  Strip<T> strip;
  for (int64_t first = 0, rows = 0; first < product.rows; first += rows) {
    if constexpr (has_sliding_strips && std::is_same_v<T, float>) {
      rows = may_slide ? multiply_sliding_strip<T, Factor>(product, first) : 0;
      if (rows != 0) continue;
    }
    // The last two strips share their rows evenly, since a thin one is slow.
    const int64_t left = product.rows - first;
    rows = left <= most ? left : std::min(most, (left + 1) / 2);
    for (int64_t row = first; row < first + rows; ++row) {
      strip.a[row - first] = product.a.data + (product.a_rows != nullptr ? product.a_rows[row] : row * product.a.row);
      strip.c[row - first] = product.c_rows != nullptr ? product.c_rows[row] : row * product.c_row;
    }
    strip.a_step = product.a.column;

    const int64_t later_strips = (left - 1) / most;
    const bool fetches = product.next_b != nullptr && later_strips * fetched < panel_width<T>;
    strip.wanted = fetches ? product.next_b + later_strips * steps * fetched : product.b;
    strip.wanted_step = fetches ? fetched : 0;

    if (product.is_cold) prefetch_factors(product, first + std::max(lead, rows), rows);
    const T* panel = product.b;
    for (int64_t column = 0; column < product.columns; column += panel_width<T>, panel += product.b_panel) {
      const int64_t vectors = (std::min(product.columns - column, panel_width<T>) + lanes_of<T> - 1) / lanes_of<T>;
      if (lead == 0 || product.is_cold) prefetch_results(product, first + lead, rows, column);
      routines[(rows - 1) * panel_vectors + vectors - 1](product, strip, panel, column);
      strip.wanted += product.b_panel;
    }
  }
}

template <class T, int64_t width>
void pack(T* panels, Matrix<T> b, int64_t depth, int64_t columns) {
  const int64_t copied = b.column == 1 ? columns / width * width : 0;
  // A few rows at a time, so that reads and writes both run along cache lines.
  for (int64_t first = 0; first < depth; first += 8) {
    for (int64_t column = 0; column < copied; column += width) {
      for (int64_t step = first; step < std::min(first + 8, depth); ++step) {
        hwy::CopyBytes<width * sizeof(T)>(b.at(step, column).data, panels + column * depth + step * width);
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
