#include "weft/graph/layers/sequence_conv.h"

#include <cmath>

#include "weft/graph/layers/parameterized.h"
#include "weft/graph/ops/checks.h"

namespace weft::sequence {

Layer conv(int64_t channels, int64_t window, const ConvOptions& options) {
  auto declare = [=](const Variable& x) {
    if (channels < 1 || window < 1) {
      reject("expected 1 or more channels and a window of 1 or more, but got {} and {}", channels, window);
    }
    if (!is_floating(x.dtype()) || x.rank() != 2 || x.dim(1).known().value_or(0) == 0) {
      reject("expected floating-point vectors of a fixed width, but got {}", x.type());
    }
    const double bound = 1 / std::sqrt(static_cast<double>(x.dim(1).value()) * static_cast<double>(window));
    const Initializer uniform = init::uniform(-bound, bound);
    return std::vector<Declaration>{{"weight", {x.dtype(), {channels, x.dim(1), window}}, uniform},
                                    {"bias", {x.dtype(), {channels}}, uniform}};
  };
  return parameterized("sequence::conv", declare, [=](const Variable& x, const Variables& parameters) {
    return conv(x, parameters[0], parameters[1], options);
  });
}

}  // namespace weft::sequence
