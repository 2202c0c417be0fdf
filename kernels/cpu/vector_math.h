// Internal: float32 vector functions. Highway includes this once for each instruction set, hence the toggled guard.

#if defined(WEFT_VECTOR_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_VECTOR_MATH_H
#undef WEFT_VECTOR_MATH_H
#else
#define WEFT_VECTOR_MATH_H
#endif

#include <hwy/highway.h>

#include <array>
#include <numbers>
#include <type_traits>

#define WEFT_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr size_t lanes = hn::MaxLanes(floats);

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

// Calls `body(0)` to `body(count - 1)` with constants, so that arrays of vectors become registers.
template <size_t count, class Body>
HWY_INLINE void unrolled(const Body& body) {
  if constexpr (count > 0) {
    unrolled<count - 1>(body);
    body(std::integral_constant<size_t, count - 1>());
  }
}

// Stores fewer than all the lanes. Before AVX-512 a masked store is several times slower than a few short ones.
template <class Lanes>
HWY_INLINE void store_first(Lanes value, hn::TFromV<Lanes>* target, size_t count) {
  constexpr hn::DFromV<Lanes> d;
  constexpr size_t half = hn::MaxLanes(d) / 2;
  if constexpr (HWY_TARGET <= HWY_AVX3) {
    hn::StoreN(value, d, target, count);
  } else if constexpr (half > 0) {
    constexpr hn::Half<hn::DFromV<Lanes>> narrow;
    if (count < half) return store_first(hn::LowerHalf(narrow, value), target, count);
    hn::StoreU(hn::LowerHalf(narrow, value), narrow, target);
    store_first(hn::UpperHalf(narrow, value), target + half, count - half);
  }
}

// Four elements of every fourth row.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag d, const float* source, ptrdiff_t row) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(d, source);
  } else {
    return hn::Combine(d, hn::LoadU(hn::Half<Tag>(), source + 4 * row), hn::LoadU(hn::Half<Tag>(), source));
  }
}

// One vector's worth of an array, or what is left of it. Missing lanes read as `fill`.
template <bool is_whole>
struct Chunk {
  size_t at = 0;
  size_t count = lanes;

  HWY_INLINE Vector load(const float* array, float fill = 0) const {
    if constexpr (is_whole) return hn::LoadU(floats, array + at);
    return hn::LoadNOr(splat(fill), floats, array + at, count);
  }
  HWY_INLINE void store(Vector value, float* array) const {
    if constexpr (is_whole) return hn::StoreU(value, floats, array + at);
    store_first(value, array + at, count);
  }
  HWY_INLINE Vector zero_missing(Vector value) const {
    if constexpr (is_whole) return value;
    return hn::IfThenElseZero(hn::FirstN(floats, count), value);
  }
};

template <class Body>
HWY_INLINE void for_chunks(size_t count, const Body& body) {
  size_t at = 0;
  HWY_UNROLL(2)
  for (; at + lanes <= count; at += lanes) body(Chunk<true>{at});
  if (at < count) body(Chunk<false>{at, count - at});
}

// The sum of `term(chunk)` over `count` elements. Four partial sums hide the latency of adding.
template <class Term>
HWY_INLINE float sum_of(size_t count, const Term& term) {
  std::array<Vector, 4> sums = {splat(0), splat(0), splat(0), splat(0)};
  size_t at = 0;
  for (; at + 4 * lanes <= count; at += 4 * lanes) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) sums[i] += term(Chunk<true>{at + i * lanes});
  }
  for (; at + lanes <= count; at += lanes) sums[0] += term(Chunk<true>{at});
  const Chunk<false> rest{at, count - at};
  if (at < count) sums[1] += rest.zero_missing(term(rest));
  return hn::ReduceSum(floats, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// c0 + c1 * x + c2 * x^2 + ...
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(static_cast<float>(c0));
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(static_cast<float>(c0)));
  }
}

// Only on x86 do Min and Max give their second operand whenever the first is not strictly beyond it.
inline constexpr bool prefers_second_operand = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2;

// These four keep NaN, which the instructions do not.
template <class Lanes>
HWY_INLINE Lanes maximum(Lanes a, Lanes b) {
  return hn::IfThenElse(hn::IsNaN(a), a, prefers_second_operand ? hn::Max(a, b) : hn::IfThenElse(hn::Gt(a, b), a, b));
}

template <class Lanes>
HWY_INLINE Lanes minimum(Lanes a, Lanes b) {
  return hn::IfThenElse(hn::IsNaN(a), a, prefers_second_operand ? hn::Min(a, b) : hn::IfThenElse(hn::Lt(a, b), a, b));
}

template <class Lanes>
HWY_INLINE Lanes at_most(Lanes x, hn::TFromV<Lanes> limit) {
  const Lanes limits = hn::Set(hn::DFromV<Lanes>(), limit);
  return prefers_second_operand ? hn::Min(limits, x) : hn::IfThenElse(hn::Gt(x, limits), limits, x);
}

template <class Lanes>
HWY_INLINE Lanes at_least(Lanes x, hn::TFromV<Lanes> limit) {
  const Lanes limits = hn::Set(hn::DFromV<Lanes>(), limit);
  return prefers_second_operand ? hn::Max(limits, x) : hn::IfThenElse(hn::Lt(x, limits), limits, x);
}

HWY_INLINE Vector relu(Vector x) { return at_least(x, 0); }

// The `relu` and `ceiling` of an Epilogue. NaN stays.
template <class Lanes, class T>
HWY_INLINE Lanes rectified(Lanes x, T ceiling) {
  return at_least(at_most(x, ceiling), 0);
}

// A whole Epilogue, for a chunk of the row that starts at `row`.
template <class Steps, class Part>
HWY_INLINE Vector finished(Vector sum, const Steps& epilogue, Part chunk, ptrdiff_t row) {
  if (epilogue.bias != nullptr) sum += chunk.load(epilogue.bias);
  if (epilogue.addend != nullptr) sum += chunk.load(epilogue.addend + row);
  return epilogue.relu ? rectified(sum, epilogue.ceiling) : sum;
}

// Adding this rounds to a whole number n, and leaves n + bias in the low bits.
template <int bias = 127>
HWY_INLINE Vector rounder() {
  return splat(0x1.8p23F + bias);
}

// The float whose exponent field is those bits: 2^n, with the usual bias.
HWY_INLINE Vector power_from(Vector rounded) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
}

// x as n ln 2 + rest.
struct Reduced {
  Vector rounded;  // n, with the `rounder` added.
  Vector rest;
};

template <int bias = 127>
HWY_INLINE Reduced reduced(Vector x) {
  constexpr float ln2_high = 0x1.62ep-1F;  // Short, so that its product with n is exact.
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder<bias>());
  const Vector n = rounded - rounder<bias>();
  return {rounded, hn::NegMulAdd(n, splat(ln2_low), hn::NegMulAdd(n, splat(ln2_high), x))};
}

// (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2: a minimax fit, weighted by the relative error of e^r - 1.
HWY_INLINE Vector curvature(Vector r) {
  return polynomial(r, 0.49999997, 0.166665435, 0.0416672006, 0.00836658012, 0.00138825097);
}

HWY_INLINE Vector small_exp(Vector r) { return hn::MulAdd(hn::MulAdd(curvature(r), r, splat(1)), r, splat(1)); }

// e^x as scale * (1 + excess), for |x| <= 87.
struct Exponential {
  Vector scale;
  Vector excess;
};

HWY_INLINE Exponential split_exponential(Vector x) {
  const auto [rounded, rest] = reduced(x);
  return {power_from(rounded), hn::MulAdd(rest * rest, curvature(rest), rest)};
}

// Within 2 ULP. The scaling takes two steps, to reach the subnormals and infinity.
HWY_INLINE Vector exp(Vector x) {
  const hn::RebindToSigned<Floats> integers;
  const auto [rounded, rest] = reduced<2 * 127>(at_least(at_most(x, 89), -104));
  const auto whole = hn::BitCast(integers, rounded);
  const auto half = hn::ShiftRight<1>(whole);
  return small_exp(rest) * power_from(hn::BitCast(floats, half)) * power_from(hn::BitCast(floats, whole - half));
}

// With both terms halved, so that one scaling reaches infinity no sooner than e^-x does.
HWY_INLINE Vector sigmoid(Vector x) {
  const auto [rounded, rest] = reduced<126>(at_least(at_most(hn::Neg(x), 89.4F), -20));
  return splat(.5) / hn::MulAdd(small_exp(rest), power_from(rounded), splat(.5));
}

// From e^2x - 1, which keeps the digits of small arguments.
HWY_INLINE Vector tanh(Vector x) {
  const Vector size = at_most(hn::Abs(x), 10);
  const auto [scale, excess] = split_exponential(size + size);
  const Vector grown = hn::MulAdd(scale, excess, scale - splat(1));
  return hn::CopySignToAbs(grown / (grown + splat(2)), x);
}

// As 1 - 2^(x p(x)), within 4 ULP. Both polynomials are minimax fits, weighted by the result's relative error.
HWY_INLINE Vector erf(Vector x) {
  const Vector size = at_most(hn::Abs(x), 4);
  const Vector p = polynomial(size, -1.62790704, -0.918443441, -0.148329899, 0.027875511, -0.000297011167,
                              -0.00180573098, 0.000549613556, -5.87219256e-5);
  const Vector rounded = hn::MulAdd(size, p, rounder());
  const Vector r = hn::MulSub(size, p, rounded - rounder());
  const Vector scale = power_from(rounded);
  const Vector excess =
      r * polynomial(r, 0.693147182, 0.240226492, 0.0555035733, 0.00961823761, 0.00133907399, 0.000154035195);
  return hn::CopySignToAbs(hn::NegMulAdd(scale, excess, splat(1) - scale), x);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
