#include "weft/kernels/cpu/pooling_windows.h"

#include <algorithm>

#include "weft/graph/primitives.h"
#include "weft/kernels/reference/windows.h"

namespace weft::cpu {

PoolingWindows::PoolingWindows(const Attributes& attributes, const Shape& x, const Shape& y)
    : channels(x.back()), is_max(attributes.text("kind") == "max") {
  const Window window = Window::from(attributes);
  if (attributes.text("kind") == "average_padded") fixed_divisor = element_count(window.sizes);
  const auto one_image = [](Shape shape) {
    shape[0] = 1;
    return shape;
  };
  x_elements = element_count(one_image(x));
  std::vector<int> readers(static_cast<size_t>(x_elements / channels));
  reference::for_each_window(window, one_image(x), one_image(y), [&](int64_t, std::span<const reference::Tap> found) {
    for (const reference::Tap& tap : found) {
      taps.push_back(tap.x_position * channels);
      ++readers[tap.x_position];
    }
    starts.push_back(std::ssize(taps));
  });
  is_partition = std::ranges::all_of(readers, [](int count) { return count == 1; });
}

}  // namespace weft::cpu
