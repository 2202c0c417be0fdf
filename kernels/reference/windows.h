#pragma once

// Internal: which positions of x each position of y sees through a Window.

#include <cstdint>
#include <functional>
#include <span>

#include "weft/graph/primitives.h"

namespace weft::reference {

// Positions count row-major over [batch, spatial...], and places in the window over [window...].
struct Tap {
  int64_t place = 0;
  int64_t x_position = 0;
};

// Visits each position of y [batch, spatial..., out] with the taps that fall inside x [batch, spatial..., in], in
// order.
void for_each_window(const Window& window, const Shape& x, const Shape& y,
                     const std::function<void(int64_t y_position, std::span<const Tap> taps)>& visit);

}  // namespace weft::reference
