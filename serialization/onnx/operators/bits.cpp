// Operators on bits, as arithmetic that wraps. They are rare in models, so none has a scalar operation of its own.

#include <algorithm>
#include <bit>
#include <cmath>

#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/lowering/padding.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

DType unsigned_like(DType dtype) {
  const size_t size = size_of(dtype);
  return size == 1 ? u8 : size == 2 ? u16 : size == 4 ? u32 : u64;
}

Variable as_unsigned(const Variable& x) {
  if (!is_integer(x.dtype())) fail("expected integers, but got {}", x.type());
  return cast(x, unsigned_like(x.dtype()));
}

Variable inverted(const Variable& x) { return cast(-as_unsigned(x) - 1, x.dtype()); }

Variables integer_pair(Call& call) {
  const Variables x = broadcastable({call.input(0), call.input(1)});
  expect_dtype(x[1], x[0].dtype(), "the second operand");
  return {as_unsigned(x[0]), as_unsigned(x[1])};
}

// The bits that two unsigned integers share.
Variable shared_bits(const Variable& a, const Variable& b) {
  const Variable weights = pow(2, cast(arange(8 * size_of(a.dtype())), a.dtype()));
  const auto bits = [&](const Variable& x) { return remainder(unsqueeze(x, -1) / weights, 2); };
  return sum(bits(a) * bits(b) * weights, {-1});
}

Variables lower_and(Call& call) {
  const Variables x = integer_pair(call);
  return {cast(shared_bits(x[0], x[1]), call.input(0).dtype())};
}

// The sum counts each shared bit twice: `or` takes it off once, and `xor` twice.
template <int times>
Variables sum_less_shared(Call& call) {
  const Variables x = integer_pair(call);
  return {cast(x[0] + x[1] - shared_bits(x[0], x[1]) * times, call.input(0).dtype())};
}

Variables lower_not(Call& call) { return {inverted(call.input(0))}; }

Variables lower_shift(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Variables x = integer_pair(call);
  if (!call.has("direction")) fail("expected the attribute direction");
  // A shift by all the bits or more makes this 0, and with it both the product and the quotient.
  const Variable factor = pow(2, x[1]);
  if (call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return {cast(x[0] * factor, dtype)};
  if (dtype == x[0].dtype()) return {x[0] / factor};
  return {cast(where(cast(x[0], dtype) < 0, inverted(inverted(x[0]) / factor), x[0] / factor), dtype)};
}

// A binary floating-point format. Its fields are worked on as int64, and its values as float64.
struct Format {
  explicit Format(DType dtype)
      : width(8 * static_cast<int>(size_of(dtype))),
        fraction(dtype == f64   ? 52
                 : dtype == f32 ? 23
                 : dtype == f16 ? 10
                                : 7),
        bias((int64_t{1} << (width - 2 - fraction)) - 1) {}

  int64_t hidden_bit() const { return int64_t{1} << fraction; }
  int64_t infinity() const { return (2 * bias + 1) * hidden_bit(); }
  Variable sign_bit(DType dtype) const { return pow(2, cast(Operand(width - 1), dtype)); }
  // The value of the fraction's last bit, for a biased exponent of 1 or more.
  Variable unit(const Variable& exponent) const { return pow(2, cast(exponent - (bias + fraction), f64)); }

  int width;
  int fraction;
  int64_t bias;
};

// Arithmetic cannot see or set the payload of a NaN.
Variable unless_nan(const Variable& is_nan, const Variable& magnitude) {
  const Dims flat = {element_count(magnitude.dims())};
  return reshape(provided(reshape(logical_not(is_nan), flat), reshape(magnitude, flat),
                          "BitCast cannot keep the bits of the NaN at position"),
                 magnitude.dims());
}

Variable bits_of_floats(const Variable& x) {
  const Format format(x.dtype());
  const Variable value = cast(x, f64);
  const Variable size = where(is_finite(value), abs(value), 0);
  const auto steps = [&](const Variable& exponent) { return cast(size / format.unit(exponent), i64); };
  // Near a power of two the logarithm may be off by one, so this rounds it and corrects downwards.
  const Variable guess = clip(cast(round(log(size) / std::log(2.0)) + format.bias, i64), 1, 2 * format.bias);
  const Variable exponent = maximum(guess - cast(steps(guess) < format.hidden_bit(), i64), 1);
  const Variable magnitude =
      where(is_finite(value), (exponent - 1) * format.hidden_bit() + steps(exponent), format.infinity());
  const DType dtype = unsigned_like(x.dtype());
  const Variable is_negative = logical_or(value < 0, 1 / value < 0);
  return cast(unless_nan(is_nan(value), magnitude), dtype) + cast(is_negative, dtype) * format.sign_bit(dtype);
}

Variable floats_of_bits(const Variable& bits, DType dtype) {
  const Format format(dtype);
  const Variable sign_bit = format.sign_bit(bits.dtype());
  const Variable fields = cast(remainder(bits, sign_bit), i64);
  const Variable magnitude = unless_nan(fields > format.infinity(), fields);
  const Variable exponent = maximum(magnitude / format.hidden_bit(), 1);
  // The fields of infinity give the first power of two that overflows.
  const Variable size = cast(magnitude - (exponent - 1) * format.hidden_bit(), f64) * format.unit(exponent);
  return cast(where(bits < sign_bit, size, -size), dtype);
}

Variables lower_bit_cast(Call& call) {
  const Variable x = call.input(0);
  const DType to = call.dtype("to");
  if (size_of(to) != size_of(x.dtype())) fail("expected a type as wide as {}, but got {}", x.dtype(), to);
  if (to == x.dtype()) return {x};
  const Variable bits = is_floating(x.dtype()) ? bits_of_floats(x) : cast(x, unsigned_like(to));
  return {is_floating(to) ? floats_of_bits(bits, to) : cast(bits, to)};
}

// `x` [..., n] as its `count` digits in base `radix` from the lowest up: [..., n * count].
Variable digits_of(const Variable& x, int64_t radix, int64_t count) {
  return flatten(remainder(unsqueeze(x, -1) / pow(radix, arange(count)), radix), -2);
}

// The inverse, with zeros for the digits that the last number lacks.
Variable numbers_of(const Variable& digits, int64_t radix, int64_t count) {
  const Dim numbers = (digits.dim(-1) + count - 1) / count;
  const Variable whole = lowering::pad_constant(digits, -1, 0, numbers * count - digits.dim(-1));
  const Dims groups = joined(dims_between(digits.dims(), 0, digits.rank() - 1), {numbers, count});
  return sum(reshape(whole, groups) * pow(radix, arange(count)), {-1});
}

// Each `group` codes are the digits of one number, which takes `width` bits.
struct Packing {
  explicit Packing(Call& call) : axis(call.integer("axis", -1)) {
    const bool has_bits = call.has("bits");
    radix = has_bits ? int64_t{1} << std::min<int64_t>(positive(call, "bits"), 9) : call.integer("radix");
    group = has_bits ? 1 : positive(call, "group_size");
    if (radix < 2 || radix > 256) fail("expected codes of 1 to 8 bits");
    Dim limit = 1;
    for (int64_t i = 0; i < group; ++i) limit = limit * radix;  // It fails when it overflows.
    width = std::bit_width(static_cast<uint64_t>(limit.value() - 1));
  }

  int64_t axis;
  int64_t radix;
  int64_t group;
  int64_t width;
};

int64_t word_bits(DType dtype) {
  if (dtype != u8 && dtype != u32) fail("expected words of uint8 or uint32, but got {}", dtype);
  return dtype == u8 ? 8 : 32;
}

Variables lower_pack(Call& call) {
  const auto [axis, radix, group, width] = Packing(call);
  const DType dtype = call.dtype("output_type", u8);
  const Variable numbers = numbers_of(move_axis(cast(call.input(0), i64), axis, -1), radix, group);
  return {move_axis(cast(numbers_of(digits_of(numbers, 2, width), 2, word_bits(dtype)), dtype), -1, axis)};
}

Variables lower_unpack(Call& call) {
  const auto [axis, radix, group, width] = Packing(call);
  const Variable words = move_axis(call.input(0), axis, -1);
  const Variable numbers = numbers_of(digits_of(cast(words, i64), 2, word_bits(words.dtype())), 2, width);
  return {move_axis(cast(slice(digits_of(numbers, radix, group), -1, 0, size_input(call, 1)), u8), -1, axis)};
}

const Family family("Bits", {{"BitCast", lower_bit_cast, 26, "NaN, in the run"},
                             {"BitShift", lower_shift, 11},
                             {"BitwiseAnd", lower_and, 18},
                             {"BitwiseNot", lower_not, 18},
                             {"BitwiseOr", sum_less_shared<1>, 18},
                             {"BitwiseXor", sum_less_shared<2>, 18},
                             {"Pack", lower_pack, 29},
                             {"Unpack", lower_unpack, 29}});

}  // namespace
}  // namespace weft::onnx_import
