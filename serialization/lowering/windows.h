#pragma once

// Internal: convolution and pooling with any padding that a file can ask for. `x` is [batch, channels, spatial...].
// The usual cases are one primitive; the rest pad or cut `x` first.

#include <cstdint>
#include <vector>

#include "weft/graph/variable.h"

namespace weft::lowering {

// A window along one spatial axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  // Padding, which may be symbolic. A negative amount skips elements.
  Dim before = 0;
  Dim after = 0;

  // From the first element to the last. It fails unless the three numbers are 1 to 2^31 - 1.
  int64_t span() const;
};

using WindowAxes = std::vector<WindowAxis>;

enum class OddPadding : uint8_t { after, before };

// `window` with the least padding, evenly shared, that gives ceil(length / stride) positions: TensorFlow's SAME.
WindowAxis with_same_padding(WindowAxis window, const Dim& length, OddPadding odd = OddPadding::after);
// `window` with its `before`, and the `after` that gives `count` positions.
WindowAxis with_position_count(WindowAxis window, const Dim& length, const Dim& count);

// `weight` is [out, in / groups, sizes...], and `bias` is [out] or null.
Variable convolve(const Variable& x, const Variable& weight, const Variable& bias, const WindowAxes& window,
                  int64_t groups = 1);
// `weight` is [in, out / groups, sizes...]. An axis of length n gives `(n - 1) * stride + span - before - after`, so
// output padding is subtracted from `after`.
Variable convolve_transposed(const Variable& x, const Variable& weight, const Variable& bias, const WindowAxes& window,
                             int64_t groups = 1);

// Whether a last window may hang over the end of the padding.
enum class Rounding : uint8_t {
  down,
  up,
  up_from_inside,  // Only if it starts before the end of `x`, as in PyTorch and ONNX.
};

// `window` with its `after` lengthened to hold the last window.
WindowAxis with_overhang(const WindowAxis& window, const Dim& length, Rounding rounding);

// Padding never wins, and a window of nothing else gives the lowest value. Integers of up to 32 bits work too.
Variable pool_max(const Variable& x, const WindowAxes& window, Rounding rounding = Rounding::down);
// The integers `values`, of the sizes of `x`, where `x` has the first maximum of each window.
Variable pick_at_maxima(const Variable& values, const Variable& x, const WindowAxes& window, Rounding rounding);
// What hangs over the padding never counts.
Variable pool_average(const Variable& x, const WindowAxes& window, Rounding rounding, bool counts_padding);
Variable pool_sum(const Variable& x, const WindowAxes& window, Rounding rounding = Rounding::down);
// `sum(|x|^p)^(1 / p)`.
Variable pool_lp(const Variable& x, const WindowAxes& window, Rounding rounding, double p);

}  // namespace weft::lowering
