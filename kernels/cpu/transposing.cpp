#include "weft/kernels/cpu/transposing.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/transposing.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// The source's rows may all fall in one cache set, which holds no more than eight.
using Words = hn::CappedTag<float, 8>;
constexpr auto band = static_cast<int64_t>(hn::MaxLanes(Words()));

// Four rows of the target, `band` wide.
HWY_INLINE void transpose_quads(float* target, ptrdiff_t target_row, const float* source, ptrdiff_t source_row) {
  constexpr Words d;
  constexpr hn::Repartition<double, Words> pairs;
  const auto load = [&](int64_t i) HWY_ATTR { return load_quads(d, source + i * source_row, source_row); };
  const auto store = [&](int64_t i, auto row) HWY_ATTR { hn::StoreU(hn::BitCast(d, row), d, target + i * target_row); };
  const auto front_low = hn::BitCast(pairs, hn::InterleaveLower(d, load(0), load(1)));
  const auto front_high = hn::BitCast(pairs, hn::InterleaveUpper(d, load(0), load(1)));
  const auto back_low = hn::BitCast(pairs, hn::InterleaveLower(d, load(2), load(3)));
  const auto back_high = hn::BitCast(pairs, hn::InterleaveUpper(d, load(2), load(3)));
  store(0, hn::InterleaveLower(pairs, front_low, back_low));
  store(1, hn::InterleaveUpper(pairs, front_low, back_low));
  store(2, hn::InterleaveLower(pairs, front_high, back_high));
  store(3, hn::InterleaveUpper(pairs, front_high, back_high));
}

}  // namespace

void transpose_floats(float* target, ptrdiff_t target_row, const float* source, ptrdiff_t source_row, int64_t rows,
                      int64_t columns) {
  for (int64_t first = 0; first < columns; first += band) {
    const int64_t end = HWY_MIN(first + band, columns);
    int64_t row = 0;
    for (; end - first == band && row + 4 <= rows; row += 4) {
      transpose_quads(target + row * target_row + first, target_row, source + first * source_row + row, source_row);
    }
    for (int64_t column = first; column < end; ++column) {
      for (int64_t rest = row; rest < rows; ++rest) {
        std::memcpy(target + rest * target_row + column, source + column * source_row + rest, sizeof(float));
      }
    }
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(transpose_floats);

void transpose_words(void* target, ptrdiff_t target_row, const void* source, ptrdiff_t source_row, int64_t rows,
                     int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose_floats)(static_cast<float*>(target), target_row, static_cast<const float*>(source),
                                         source_row, rows, columns);
}

}  // namespace weft::cpu
#endif
