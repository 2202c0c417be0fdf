#include "weft/tensor/convert.h"

#include <bit>
#include <cstdint>

namespace weft {

float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(truncated | 1);
}

void convert_elements(void* target, DType target_dtype, const void* source, DType source_dtype, size_t count) {
  dispatch(target_dtype, [=]<class To>() {
    dispatch(source_dtype, [=]<class From>() {
      auto* to = static_cast<To*>(target);
      const auto* from = static_cast<const From*>(source);
      for (const From* end = from + count; from != end; ++from, ++to) *to = convert<To>(*from);
    });
  });
}

}  // namespace weft
