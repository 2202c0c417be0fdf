#pragma once

// Internal: the register-blocked product that matmul, convolution and attention are made of. T is the type of the sums.
//
// With float sums the factors may be bfloat16, and with int32 sums they are int16. They are then multiplied in pairs of
// neighbours along the shared axis. A pair is as wide as a sum, so A and B are addressed as sums are, and one step
// covers a pair.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "weft/tensor/dtype.h"

namespace weft::cpu {

// Strides and offsets are in elements.
template <class T>
struct Matrix {
  const T* data = nullptr;
  ptrdiff_t row = 0;
  ptrdiff_t column = 1;

  Matrix at(int64_t first_row, int64_t first_column) const {
    return {data + first_row * row + first_column * column, row, column};
  }
  Matrix transposed() const { return {data, column, row}; }
};

// What happens to a product on its way to memory, in this order.
template <class T>
struct Epilogue {
  const T* bias = nullptr;    // One for each column.
  const T* addend = nullptr;  // Laid out like the result, but never the result: some kernels write that twice.
  bool relu = false;
  T ceiling = std::numeric_limits<T>::infinity();  // Only with `relu`.

  Epilogue at(ptrdiff_t offset, int64_t column) const {
    return {bias != nullptr ? bias + column : nullptr, addend != nullptr ? addend + offset : nullptr, relu, ceiling};
  }
};

// A stretch of the shared axis: where it starts in A and in B.
struct Stretch {
  ptrdiff_t a = 0;
  ptrdiff_t b = 0;
};

inline constexpr Stretch single_stretch;

// C[rows, columns] = A B, summed over `depth` steps of each stretch.
template <class T>
struct BlockProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  std::span<const Stretch> stretches = {&single_stretch, 1};

  Matrix<T> a;
  const ptrdiff_t* a_rows = nullptr;  // If given, where each row of A starts.

  // B is read in panels of `panel_width()` adjacent columns, always in whole vectors.
  const T* b = nullptr;
  ptrdiff_t b_step = 0;
  ptrdiff_t b_panel = 0;
  const T* next_b = nullptr;  // If given, a packed B of the same sizes to fetch into the cache meanwhile.

  T* c = nullptr;
  ptrdiff_t c_row = 0;
  const ptrdiff_t* c_rows = nullptr;  // If given, where each row of C starts.
  bool accumulates = false;           // Whether the product is added to C, before the epilogue.
  Epilogue<T> epilogue;
  bool is_cold = false;  // Whether A and C are unlikely to be in this core's cache.

  // Only these rows are multiplied. The others still count for what is fetched ahead.
  int64_t first_row = 0;
  int64_t end_row = std::numeric_limits<int64_t>::max();
};

// The rows that are multiplied together.
inline constexpr int64_t wide_strip_rows = 6;

// The routines for the processor's instruction set.
template <class T, class Factor = T>
struct ProductRoutines {
  static constexpr int64_t factors_per_step = std::is_same_v<T, Factor> ? 1 : 2;

  int64_t lanes = 0;
  int64_t panel_width = 0;
  void (*multiply)(const BlockProduct<T>& product) = nullptr;
  // Lays B[depth, columns] out as [panels, steps, panel_width], padded with zeros.
  void (*pack)(T* panels, Matrix<Factor> b, int64_t depth, int64_t columns) = nullptr;
  // The same with `wide_strip_rows` as the width, for the transpose of A.
  void (*pack_strips)(T* strips, Matrix<Factor> a_transposed, int64_t depth, int64_t rows) = nullptr;
};

// Those of bfloat16 exist only if `multiplies_bfloat16()`.
template <class T, class Factor = T>
const ProductRoutines<T, Factor>& product_routines();

}  // namespace weft::cpu
