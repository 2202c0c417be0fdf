#include "weft/tensor/dtype.h"

#include <array>
#include <bit>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 13> dtype_names = {"bool",     "int8",    "int16",  "int32",  "int64",
                                                          "uint8",    "uint16",  "uint32", "uint64", "float16",
                                                          "bfloat16", "float32", "float64"};
static_assert(dtype_names.size() == static_cast<size_t>(f64) + 1);

// Bit patterns of float32.
constexpr uint32_t sign_bit = 0x80000000U;
constexpr uint32_t infinity_bits = 0x7F800000U;
constexpr uint32_t half_overflow_bits = std::bit_cast<uint32_t>(65520.0F);  // Halfway from 65504 to 2^16.
constexpr uint32_t half_normal_bits = std::bit_cast<uint32_t>(0x1p-14F);
constexpr uint32_t bias_difference = uint32_t{127 - 15} << 23;

// `bits / 2^shift`, to nearest with ties to even.
constexpr uint32_t rounded_shift(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

uint32_t half_magnitude(uint32_t magnitude) {
  if (magnitude > infinity_bits) return 0x7E00U | (magnitude >> 13 & 0x3FFU);
  if (magnitude >= half_overflow_bits) return 0x7C00U;
  if (magnitude >= half_normal_bits) return rounded_shift(magnitude - bias_difference, 13);
  // A subnormal counts steps of 2^-24.
  const uint32_t shift = 126 - (magnitude >> 23);
  return shift > 24 ? 0 : rounded_shift((magnitude & 0x7FFFFFU) | 0x800000U, shift);
}

}  // namespace

Float16::Float16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>((wide & sign_bit) >> 16 | half_magnitude(wide & ~sign_bit));
}

Float16::operator float() const {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7FFFU;
  if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | infinity_bits | magnitude << 13);
  if (magnitude >= 0x400U) return std::bit_cast<float>(sign | ((magnitude << 13) + bias_difference));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  // Rounding could carry a NaN into infinity.
  const bool is_nan = (wide & ~sign_bit) > infinity_bits;
  bits = static_cast<uint16_t>(is_nan ? wide >> 16 | 0x40U : rounded_shift(wide, 16));
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

std::string_view to_string(DType dtype) {
  const auto code = static_cast<size_t>(dtype);
  return code < dtype_names.size() ? dtype_names[code] : "invalid";
}

DType parse_dtype(std::string_view name) {
  for (size_t code = 0; code < dtype_names.size(); ++code) {
    if (dtype_names[code] == name) return static_cast<DType>(code);
  }
  fail("unknown dtype \"{}\": expected one of {}", name, dtype_names);
}

}  // namespace weft
