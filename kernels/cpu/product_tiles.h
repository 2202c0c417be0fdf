// Internal: the tiles of a BlockProduct, whose sums stay in registers. Highway includes this once for each instruction
// set, hence the toggled guard.

#if defined(WEFT_PRODUCT_TILES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PRODUCT_TILES_H
#undef WEFT_PRODUCT_TILES_H
#else
#define WEFT_PRODUCT_TILES_H
#endif

#include <array>
#include <span>

#include "weft/kernels/cpu/block_product.h"
#include "weft/kernels/cpu/prefetch.h"
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

// Six rows of sums, a row of B and an element of A fill the registers: 16 on AVX2, 32 on AVX-512 and NEON.
inline constexpr size_t panel_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64_t max_strip_rows = 8;  // With a narrower panel.
// Of a strip whose rows overlap. Only AVX-512 has both the registers for one, and vectors as wide as a layer.
inline constexpr int64_t max_sliding_rows = 16;
inline constexpr bool has_sliding_strips = HWY_TARGET <= HWY_AVX3;

template <class T>
constexpr auto lanes_of = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
template <class T>
constexpr int64_t panel_width = lanes_of<T> * panel_vectors;

template <class T>
constexpr int64_t line = 64 / sizeof(T);

// A few rows, which are multiplied together.
template <class T>
struct Strip {
  std::array<const T*, max_strip_rows> a;
  std::array<ptrdiff_t, max_sliding_rows> c;
  const ptrdiff_t* later_c = nullptr;  // If given, as many rows of C to ask for.
  const T* wanted = nullptr;           // What is fetched meanwhile, for the first panel,
  ptrdiff_t wanted_step = 0;           // and how much of it in each step: at most a line.
};

// Keeps the compiler from computing ahead all that follows from `value`, which is more than the registers hold.
template <class Value>
HWY_INLINE void hide(Value& value) {
  asm volatile("" : "+r"(value));
}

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

// In assembly the sum stays in its register. A compiler that may choose moves sums about, or spills them. The intrinsic
// for bfloat16 would also need a Highway target of its own, and so a further copy of every vector function.
template <class Factor, class Lanes>
HWY_INLINE void multiply_add(Lanes a, Lanes b, Lanes& sum) {
  if constexpr (std::is_same_v<Factor, BFloat16>) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (std::is_same_v<Factor, int16_t> && HWY_TARGET <= HWY_AVX2) {
    Lanes pairs;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(pairs.raw) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (std::is_same_v<Factor, int16_t>) {
    const hn::DFromV<Lanes> d;
    const hn::Repartition<int16_t, decltype(d)> halves;
    sum += hn::WidenMulPairwiseAdd(d, hn::BitCast(halves, a), hn::BitCast(halves, b));
  } else if constexpr (std::is_same_v<Factor, float> && HWY_TARGET <= HWY_AVX2) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    sum = hn::MulAdd(a, b, sum);
  }
}

// A pair need not be aligned as a float is.
template <class T>
HWY_INLINE auto broadcast_from(const T* address) {
  T element;
  hwy::CopyBytes<sizeof(T)>(address, &element);
  return hn::Set(hn::ScalableTag<T>(), element);
}

// A loop that the compiler unrolls. With `unrolled` in its place, these many routines take three times as long to
// build.
#define WEFT_EACH(index, count) HWY_UNROLL(32) for (size_t index = 0; (index) < (count); ++(index))

// Asks for the lines of C and of the addend that a later tile will need.
template <size_t rows, size_t vectors, class T>
HWY_INLINE void prefetch_results(const BlockProduct<T>& product, const ptrdiff_t* starts, int64_t column) {
  constexpr size_t lines = (vectors * lanes_of<T> + line<T> - 1) / line<T>;
  if (starts == nullptr) return;
  WEFT_EACH (row, rows) {
    const T* first = product.c + column + starts[row];
    hide(first);
    WEFT_EACH (i, lines) prefetch_for_writing(first + i * line<T>);
  }
  if (product.epilogue.addend == nullptr) return;
  hide(starts);
  WEFT_EACH (i, rows * lines)
    __builtin_prefetch(product.epilogue.addend + column + starts[i / lines] + i % lines * line<T>);
}

template <size_t rows, size_t vectors, class T, class Sums>
HWY_INLINE void add_terms(const T* terms, const ptrdiff_t* starts, Sums& sums) {
  hide(starts);
  WEFT_EACH (i, rows * vectors)
    sums[i] += hn::LoadU(hn::ScalableTag<T>(), terms + starts[i / vectors] + i % vectors * lanes_of<T>);
}

template <size_t rows, size_t vectors, class T, class Sums>
HWY_INLINE void finish_whole(const BlockProduct<T>& product, const Strip<T>& strip, Sums& sums, int64_t column) {
  const hn::ScalableTag<T> d;
  const Epilogue<T>& epilogue = product.epilogue;
  T* const c = product.c + column;
  const ptrdiff_t* starts = strip.c.data();
  if (product.accumulates) add_terms<rows, vectors>(c, starts, sums);
  if (const T* bias = epilogue.bias) {
    WEFT_EACH (i, rows * vectors) sums[i] += hn::LoadU(d, bias + column + i % vectors * lanes_of<T>);
  }
  if (epilogue.addend != nullptr) add_terms<rows, vectors>(epilogue.addend + column, starts, sums);
  if (epilogue.relu) {
    WEFT_EACH (i, rows * vectors) sums[i] = rectified(sums[i], epilogue.ceiling);
  }
  hide(starts);
  WEFT_EACH (row, rows) {
    T* const first = c + starts[row];
    WEFT_EACH (v, vectors) hn::StoreU(sums[row * vectors + v], d, first + v * lanes_of<T>);
  }
}

template <size_t rows, size_t vectors, class T, class Sums>
HWY_INLINE void finish_tile(const BlockProduct<T>& product, const Strip<T>& strip, Sums& sums, int64_t column) {
  if (column + static_cast<int64_t>(vectors) * lanes_of<T> <= product.columns) {
    return finish_whole<rows, vectors>(product, strip, sums, column);
  }
  const hn::ScalableTag<T> d;
  alignas(64) std::array<T, rows * vectors * lanes_of<T>> ragged;
  WEFT_EACH (i, rows * vectors) hn::Store(sums[i], d, &ragged[i * lanes_of<T>]);
  finish_ragged(product, ragged.data(), std::span(strip.c).first(rows), column);
}

// One step, into `sums[row * vectors + vector]`. A row's factor is `at` past its start in `a`.
template <class Factor, size_t rows, size_t vectors, class T, class Lanes>
HWY_INLINE void add_step(const T* const* a, ptrdiff_t at, const T* b, Lanes* sums) {
  std::array<Lanes, vectors> across;
  WEFT_EACH (v, vectors) across[v] = hn::LoadU(hn::DFromV<Lanes>(), b + v * lanes_of<T>);
  WEFT_EACH (row, rows) {
    const Lanes factor = broadcast_from(a[row] + at);
    WEFT_EACH (v, vectors) multiply_add<Factor>(factor, across[v], sums[row * vectors + v]);
  }
}

// For any strides. `panel` is where the tile's columns start in B.
template <class T, class Factor, size_t rows, size_t vectors>
void multiply_tile(const BlockProduct<T>& product, const Strip<T>& strip, ptrdiff_t panel, int64_t column) {
  const hn::ScalableTag<T> d;
  prefetch_results<rows, vectors>(product, strip.later_c, column);
  // With few sums the additions would wait for each other, so even and odd steps get their own.
  constexpr size_t chains = rows * vectors <= 6 ? 2 : 1;
  std::array<hn::Vec<decltype(d)>, chains * rows * vectors> sums;
  WEFT_EACH (i, sums.size()) sums[i] = hn::Zero(d);

  const ptrdiff_t a_step = product.a.column;
  const ptrdiff_t b_step = product.b_step;
  const T* wanted = strip.wanted + panel;
  const ptrdiff_t wanted_step = strip.wanted_step;
  for (const Stretch& stretch : product.stretches) {
    const T* b = product.b + panel + stretch.b;
    ptrdiff_t at = stretch.a;
    const auto step = [&](auto chain) WEFT_INLINE_LAMBDA {
      add_step<Factor, rows, vectors>(strip.a.data(), at, b, &sums[chain % chains * rows * vectors]);
      __builtin_prefetch(wanted, 0, 2);
      wanted += wanted_step;
      at += a_step;
      b += b_step;
      hide(wanted), hide(at), hide(b);
    };
    for (int64_t pairs = product.depth / 2; pairs > 0; --pairs) unrolled<2>(step);
    if (product.depth % 2 != 0) unrolled<1>(step);
  }

  if constexpr (chains == 2) {
    WEFT_EACH (i, rows * vectors) sums[i] += sums[rows * vectors + i];
  }
  finish_tile<rows, vectors>(product, strip, sums, column);
}

// What `multiply_packed_tiles` does between two fetches, each of which is at most a line.
inline constexpr int64_t steps_per_turn = 4;

// The usual strip, up to `columns` in whole panels. B is packed, and A's steps are `a_step` apart. With
// strides that are constants it takes a sixth fewer instructions, which tells most on a core that runs two threads.
template <class T, class Factor, size_t rows, ptrdiff_t a_step>
void multiply_packed_tiles(const BlockProduct<T>& product, const Strip<T>& strip, int64_t columns) {
  const hn::ScalableTag<T> d;
  std::array<const T*, rows> a;
  WEFT_EACH (row, rows) a[row] = strip.a[row];
  const ptrdiff_t wanted_step = strip.wanted_step * steps_per_turn;
  const int64_t extra_steps = product.depth % steps_per_turn;
  for (ptrdiff_t column = 0, panel = 0; column < columns; column += panel_width<T>, panel += product.b_panel) {
    prefetch_results<rows, panel_vectors>(product, strip.later_c, column);
    std::array<hn::Vec<decltype(d)>, rows * panel_vectors> sums;
    WEFT_EACH (i, sums.size()) sums[i] = hn::Zero(d);
    const T* wanted = strip.wanted + panel;
    for (const Stretch& stretch : product.stretches) {
      const T* b = product.b + panel + stretch.b;
      ptrdiff_t at = stretch.a;
      const auto step = [&](auto index) WEFT_INLINE_LAMBDA {
        add_step<Factor, rows, panel_vectors>(a.data(), at + index * a_step, b + index * panel_width<T>, sums.data());
      };
      const T* const end = b + product.depth * panel_width<T>;
      for (const T* const rest = end - extra_steps * panel_width<T>; b != rest;) {
        unrolled<steps_per_turn>(step);
        __builtin_prefetch(wanted, 0, 2);
        wanted += wanted_step;
        at += steps_per_turn * a_step;
        b += steps_per_turn * panel_width<T>;
        hide(wanted), hide(at), hide(b);
      }
      for (; b != end; at += a_step, b += panel_width<T>) unrolled<1>(step);
    }
    finish_whole<rows, panel_vectors>(product, strip, sums, column);
  }
}

// One vector of columns leaves a load for each multiply-add, which is too many. But where the rows are windows of three
// pixels that slide by one, each element of A serves three rows.
template <class T, class Factor, size_t rows>
void multiply_sliding_tile(const BlockProduct<T>& product, const Strip<T>& strip) {
  const hn::ScalableTag<T> d;
  using Lanes = hn::Vec<decltype(d)>;
  prefetch_results<rows, 1>(product, strip.c.data(), 0);
  std::array<Lanes, rows> sums;
  WEFT_EACH (row, rows) sums[row] = hn::Zero(d);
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
        hide(a);
        unrolled<3>([&](auto place) WEFT_INLINE_LAMBDA {
          constexpr size_t row = decltype(i)::value - place;
          if constexpr (row < rows) multiply_add<Factor>(factor, weights[place], sums[row]);
        });
      });
    }
  }
  finish_tile<rows, 1>(product, strip, sums, 0);
}

#undef WEFT_EACH

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
