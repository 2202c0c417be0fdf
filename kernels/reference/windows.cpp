#include "weft/kernels/reference/windows.h"

#include <optional>
#include <vector>

namespace weft::reference {
namespace {

std::optional<int64_t> position_in_x(const Window& window, const Shape& x, const Shape& y, int64_t y_position,
                                     int64_t place) {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t axis = window.sizes.size(); axis-- > 0;) {
    const int64_t coordinate = y_position % y[axis + 1] * window.strides[axis] - window.pads_before[axis] +
                               place % window.sizes[axis] * window.dilations[axis];
    if (coordinate < 0 || coordinate >= x[axis + 1]) return std::nullopt;
    position += coordinate * stride;
    stride *= x[axis + 1];
    y_position /= y[axis + 1];
    place /= window.sizes[axis];
  }
  const int64_t sample = y_position;
  return sample * stride + position;
}

}  // namespace

void for_each_window(const Window& window, const Shape& x, const Shape& y,
                     const std::function<void(int64_t y_position, std::span<const Tap> taps)>& visit) {
  const int64_t positions = element_count(Shape(y.begin(), y.end() - 1));
  const int64_t places = element_count(window.sizes);
  std::vector<Tap> taps;
  for (int64_t y_position = 0; y_position < positions; ++y_position) {
    taps.clear();
    for (int64_t place = 0; place < places; ++place) {
      if (const auto position = position_in_x(window, x, y, y_position, place)) taps.push_back({place, *position});
    }
    visit(y_position, taps);
  }
}

}  // namespace weft::reference
