#include "weft/kernels/cpu/vector_loops.h"

#include <limits>

#include "weft/kernels/cpu/cast_loops.h"
#include "weft/kernels/cpu/group_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/vector_loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using Mask = hn::Mask<Floats>;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr hn::Rebind<uint8_t, Floats> bytes;
constexpr hn::RebindToUnsigned<Floats> words;

const float* as_floats(const void* operand) { return static_cast<const float*>(operand); }

template <Vector (*function)(Vector)>
void unary(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  for_chunks(count, [=](auto chunk)
                        HWY_ATTR { chunk.store(function(chunk.load(as_floats(a))), static_cast<float*>(result)); });
}

template <Vector (*function)(Vector, Vector)>
void binary(void* result, const void* a, const void* b, const void* /*c*/, size_t count) {
  for_chunks(count, [=](auto chunk) HWY_ATTR {
    chunk.store(function(chunk.load(as_floats(a)), chunk.load(as_floats(b))), static_cast<float*>(result));
  });
}

template <Vector (*function)(Vector, Vector, Vector)>
void ternary(void* result, const void* a, const void* b, const void* c, size_t count) {
  for_chunks(count, [=](auto chunk) HWY_ATTR {
    chunk.store(function(chunk.load(as_floats(a)), chunk.load(as_floats(b)), chunk.load(as_floats(c))),
                static_cast<float*>(result));
  });
}

template <Mask (*test)(Vector, Vector)>
HWY_INLINE Vector condition(Vector a, Vector b) {
  return hn::VecFromMask(floats, test(a, b));
}

// These two have conditions as bytes.
template <Mask (*test)(Vector, Vector)>
void comparison(void* result, const void* a, const void* b, const void* /*c*/, size_t count) {
  for_chunks(count, [=](auto chunk) HWY_ATTR {
    const auto holds = hn::RebindMask(words, test(chunk.load(as_floats(a)), chunk.load(as_floats(b))));
    hn::StoreN(hn::U8FromU32(hn::IfThenElseZero(holds, hn::Set(words, 1))), bytes,
               static_cast<uint8_t*>(result) + chunk.at, chunk.count);
  });
}

void select(void* result, const void* a, const void* b, const void* c, size_t count) {
  for_chunks(count, [=](auto chunk) HWY_ATTR {
    const auto flags = hn::PromoteTo(words, hn::LoadN(bytes, static_cast<const uint8_t*>(a) + chunk.at, chunk.count));
    const Mask holds = hn::RebindMask(floats, hn::Ne(flags, hn::Zero(words)));
    chunk.store(hn::IfThenElse(holds, chunk.load(as_floats(b)), chunk.load(as_floats(c))), static_cast<float*>(result));
  });
}

// Highway's sine and cosine are within 3 ULP up to 39,000.
template <ScalarOp op>
void wave(void* result, const void* a, const void* b, const void* c, size_t count) {
  bool is_in_range = true;
  for_chunks(count, [&](auto chunk) HWY_ATTR {
    is_in_range &= hn::AllTrue(floats, hn::Le(hn::Abs(chunk.load(as_floats(a))), splat(39'000)));
  });
  if (!is_in_range) return reference::scalar_loop(op, f32, f32)(result, a, b, c, count);
  for_chunks(count, [=](auto chunk) HWY_ATTR {
    const Vector x = chunk.load(as_floats(a));
    chunk.store(op == ScalarOp::sin ? hn::Sin(floats, x) : hn::Cos(floats, x), static_cast<float*>(result));
  });
}

HWY_INLINE Vector same(Vector x) { return x; }
HWY_INLINE Vector negate(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector rsqrt(Vector x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Vector add(Vector a, Vector b) { return a + b; }
HWY_INLINE Vector subtract(Vector a, Vector b) { return a - b; }
HWY_INLINE Vector multiply(Vector a, Vector b) { return a * b; }
HWY_INLINE Vector divide(Vector a, Vector b) { return a / b; }
HWY_INLINE Vector if_positive(Vector a, Vector b) { return hn::IfThenElseZero(hn::Gt(a, splat(0)), b); }
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector chosen(Vector holds, Vector a, Vector b) { return hn::IfVecThenElse(holds, a, b); }
HWY_INLINE Mask equal(Vector a, Vector b) { return hn::Eq(a, b); }
HWY_INLINE Mask not_equal(Vector a, Vector b) { return hn::Not(hn::Eq(a, b)); }
HWY_INLINE Mask less(Vector a, Vector b) { return hn::Lt(a, b); }
HWY_INLINE Mask less_equal(Vector a, Vector b) { return hn::Le(a, b); }

// Highway's is defined on the positive finite numbers only. The square root is right for NaN, infinity and below zero.
HWY_INLINE Vector log(Vector x) {
  const Vector special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-infinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(infinity))), hn::Log(floats, x), special);
}

// Past 2^24 the 1 no longer counts. Highway's own is defined on the positive numbers only.
HWY_INLINE Vector log1p(Vector x) {
  const Vector sum = x + splat(1);
  const Vector kept = sum - splat(1);  // What the sum holds of x; the ratio undoes its rounding.
  const Vector ratio = hn::IfThenElse(hn::Lt(x, splat(0x1p24F)), x / kept, splat(1));
  return hn::IfThenElse(hn::Eq(kept, splat(0)), x, log(sum) * ratio);
}

HWY_INLINE Vector expm1(Vector x) {
  const auto [scale, excess] = split_exponential(at_least(at_most(x, 20), -20));
  return hn::IfThenElse(hn::Gt(x, splat(20)), exp(x), hn::MulAdd(scale, excess, scale - splat(1)));
}

}  // namespace

Loop loop_on_floats(ScalarOp op) {
  switch (op) {
    case ScalarOp::copy: return unary<same>;
    case ScalarOp::negate: return unary<negate>;
    case ScalarOp::abs: return unary<abs>;
    case ScalarOp::relu: return unary<relu>;
    case ScalarOp::round: return unary<round>;
    case ScalarOp::sqrt: return unary<sqrt>;
    case ScalarOp::rsqrt: return unary<rsqrt>;
    case ScalarOp::exp: return unary<exp>;
    case ScalarOp::tanh: return unary<tanh>;
    case ScalarOp::sigmoid: return unary<sigmoid>;
    case ScalarOp::erf: return unary<erf>;
    case ScalarOp::add: return binary<add>;
    case ScalarOp::subtract: return binary<subtract>;
    case ScalarOp::multiply: return binary<multiply>;
    case ScalarOp::divide: return binary<divide>;
    case ScalarOp::maximum: return binary<maximum>;
    case ScalarOp::minimum: return binary<minimum>;
    case ScalarOp::if_positive: return binary<if_positive>;
    case ScalarOp::equal: return binary<condition<equal>>;
    case ScalarOp::not_equal: return binary<condition<not_equal>>;
    case ScalarOp::less: return binary<condition<less>>;
    case ScalarOp::less_equal: return binary<condition<less_equal>>;
    case ScalarOp::select: return ternary<chosen>;
    case ScalarOp::floor: return unary<floor>;
    case ScalarOp::ceil: return unary<ceil>;
    case ScalarOp::log: return unary<log>;
    case ScalarOp::expm1: return unary<expm1>;
    case ScalarOp::log1p: return unary<log1p>;
    case ScalarOp::sin: return wave<ScalarOp::sin>;
    case ScalarOp::cos: return wave<ScalarOp::cos>;
    default: return nullptr;
  }
}

Loop vector_loop(ScalarOp op, DType operand, DType result) {
  if (op == ScalarOp::cast) return cast_loop(operand, result);
  if (operand != f32) return combining_loop(op, operand);
  switch (op) {
    case ScalarOp::equal: return comparison<equal>;
    case ScalarOp::not_equal: return comparison<not_equal>;
    case ScalarOp::less: return comparison<less>;
    case ScalarOp::less_equal: return comparison<less_equal>;
    case ScalarOp::select: return select;
    default: return loop_on_floats(op);
  }
}

Loop vector_multiply_add() { return ternary<multiply_add>; }

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(vector_loop);
HWY_EXPORT(loop_on_floats);
HWY_EXPORT(vector_multiply_add);
HWY_EXPORT(target_name);

Loop loop_for(ScalarOp op, DType operand, DType result) {
  const Loop loop = HWY_DYNAMIC_DISPATCH(vector_loop)(op, operand, result);
  return loop != nullptr ? loop : reference::scalar_loop(op, operand, result);
}

Loop float_loop(ScalarOp op) { return HWY_DYNAMIC_DISPATCH(loop_on_floats)(op); }

Loop multiply_add_loop() { return HWY_DYNAMIC_DISPATCH(vector_multiply_add)(); }

const char* vector_target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace weft::cpu
#endif
