#include "weft/kernels/cpu/cast_loops.h"

#include <algorithm>
#include <array>

#include "weft/tensor/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/kernels/cpu/cast_loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "weft/kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint16_t, Floats> shorts;
constexpr hn::Rebind<hwy::float16_t, Floats> halves;
constexpr hn::RebindToUnsigned<Floats> words;
constexpr hn::RebindToSigned<Floats> integers;
using Words = hn::Vec<decltype(words)>;

// Whether there are instructions for it.
constexpr bool converts_float16 = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;

HWY_INLINE Words to_nearest_even(Words bits) {
  return bits + hn::Set(words, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(words, 1));
}

// Rounding alone could carry a NaN into infinity.
HWY_INLINE Words rounded_to_upper_half(Vector x) {
  const Words bits = hn::BitCast(words, x);
  return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), bits | hn::Set(words, 0x400000), to_nearest_even(bits));
}

// These two are `convert` for a vector.
template <class T>
HWY_INLINE Vector load_as_floats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(floats, from);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return hn::PromoteTo(floats, hn::BitCast(halves, hn::LoadU(shorts, &from->bits)));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(shorts, &from->bits))));
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return hn::ConvertTo(floats, hn::LoadU(integers, from));
  } else {
    return hn::ConvertTo(floats, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<T, Floats>(), from)));
  }
}

template <class T>
HWY_INLINE void store_floats_as(Vector x, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(x, floats, to);
  } else if constexpr (std::is_same_v<T, Float16>) {
    hn::StoreU(hn::BitCast(shorts, hn::DemoteTo(halves, x)), shorts, &to->bits);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    hn::StoreU(hn::TruncateTo(shorts, hn::ShiftRight<16>(rounded_to_upper_half(x))), shorts, &to->bits);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    hn::StoreU(hn::ConvertTo(integers, hn::IfThenZeroElse(hn::IsNaN(x), x)), integers, to);
  } else {
    const hn::Rebind<T, Floats> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(integers, hn::IfThenZeroElse(hn::IsNaN(x), x))), narrow, to);
  }
}

template <class To, class From>
void cast(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  auto* to = static_cast<To*>(result);
  const auto* from = static_cast<const From*>(a);
  size_t at = 0;
  HWY_UNROLL(2)
  for (; at + lanes <= count; at += lanes) store_floats_as(load_as_floats(from + at), to + at);
  if (at < count) convert_elements(to + at, dtype_of<To>(), from + at, dtype_of<From>(), count - at);
}

template <class T>
Loop cast_between_float_and(bool gives_float) {
  return gives_float ? cast<float, T> : cast<T, float>;
}

template <class To, class From>
void widen_bytes(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  const hn::ScalableTag<To> d;
  auto* to = static_cast<To*>(result);
  const auto* from = static_cast<const From*>(a);
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    hn::StoreU(hn::PromoteTo(d, hn::LoadU(hn::Rebind<From, decltype(d)>(), from + at)), d, to + at);
  }
  std::copy(from + at, from + count, to + at);
}

template <class To>
Loop widening_of(DType byte) {
  return byte == i8 ? widen_bytes<To, int8_t> : widen_bytes<To, uint8_t>;
}

template <ScalarOp op>
HWY_INLINE Vector applied(Vector a, Vector b) {
  if constexpr (op == ScalarOp::add) return a + b;
  if constexpr (op == ScalarOp::subtract) return a - b;
  if constexpr (op == ScalarOp::multiply) return a * b;
  if constexpr (op == ScalarOp::divide) return a / b;
  return op == ScalarOp::maximum ? maximum(a, b) : minimum(a, b);
}

// On `2 * lanes` elements.
template <ScalarOp op>
HWY_INLINE void narrow_step(Float16* to, const Float16* a, const Float16* b) {
  for (const size_t at : {size_t{0}, lanes}) {
    store_floats_as(applied<op>(load_as_floats(a + at), load_as_floats(b + at)), to + at);
  }
}

// Each word stays in its lane, as two floats. Their NaNs have no low bits that rounding could carry.
template <ScalarOp op>
HWY_INLINE void narrow_step(BFloat16* to, const BFloat16* a, const BFloat16* b) {
  const Words upper = hn::Set(words, 0xFFFF0000);
  const auto result_of = [](Words x, Words y) WEFT_INLINE_LAMBDA {
    return to_nearest_even(hn::BitCast(words, applied<op>(hn::BitCast(floats, x), hn::BitCast(floats, y))));
  };
  const Words x = hn::LoadU(words, reinterpret_cast<const uint32_t*>(a));
  const Words y = hn::LoadU(words, reinterpret_cast<const uint32_t*>(b));
  const Words lower = hn::ShiftRight<16>(result_of(hn::ShiftLeft<16>(x), hn::ShiftLeft<16>(y)));
  hn::StoreU(hn::OrAnd(lower, result_of(x & upper, y & upper), upper), words, reinterpret_cast<uint32_t*>(to));
}

template <ScalarOp op, class T>
void narrow_binary(void* result, const void* a, const void* b, const void* /*c*/, size_t count) {
  auto* to = static_cast<T*>(result);
  const auto* left = static_cast<const T*>(a);
  const auto* right = static_cast<const T*>(b);
  size_t at = 0;
  for (; at + 2 * lanes <= count; at += 2 * lanes) narrow_step<op>(to + at, left + at, right + at);
  if (at == count) return;
  std::array<std::array<T, 2 * lanes>, 2> rest = {};
  std::copy(left + at, left + count, rest[0].begin());
  std::copy(right + at, right + count, rest[1].begin());
  narrow_step<op>(rest[0].data(), rest[0].data(), rest[1].data());
  std::copy_n(rest[0].begin(), count - at, to + at);
}

template <class T>
Loop narrow_loop_of(ScalarOp op) {
  switch (op) {
    case ScalarOp::add: return narrow_binary<ScalarOp::add, T>;
    case ScalarOp::subtract: return narrow_binary<ScalarOp::subtract, T>;
    case ScalarOp::multiply: return narrow_binary<ScalarOp::multiply, T>;
    case ScalarOp::divide: return narrow_binary<ScalarOp::divide, T>;
    case ScalarOp::maximum: return narrow_binary<ScalarOp::maximum, T>;
    case ScalarOp::minimum: return narrow_binary<ScalarOp::minimum, T>;
    default: return nullptr;
  }
}

}  // namespace

Loop vector_cast(DType operand, DType result) {
  if (result == i32 && size_of(operand) == 1) return widening_of<int32_t>(operand);
  if (result == i16 && size_of(operand) == 1) return widening_of<int16_t>(operand);
  if (operand != f32 && result != f32) return nullptr;
  const bool gives_float = result == f32;
  switch (gives_float ? operand : result) {
    case boolean: return gives_float ? cast<float, uint8_t> : nullptr;
    case u8: return cast_between_float_and<uint8_t>(gives_float);
    case i8: return cast_between_float_and<int8_t>(gives_float);
    case i16: return cast_between_float_and<int16_t>(gives_float);
    case i32: return cast_between_float_and<int32_t>(gives_float);
    case bf16: return cast_between_float_and<BFloat16>(gives_float);
    case f16: return converts_float16 ? cast_between_float_and<Float16>(gives_float) : nullptr;
    default: return nullptr;
  }
}

Loop vector_narrow_loop(ScalarOp op, DType dtype) {
  if (dtype == bf16) return narrow_loop_of<BFloat16>(op);
  return dtype == f16 && converts_float16 ? narrow_loop_of<Float16>(op) : nullptr;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(vector_cast);
HWY_EXPORT(vector_narrow_loop);

Loop cast_loop(DType operand, DType result) { return HWY_DYNAMIC_DISPATCH(vector_cast)(operand, result); }
Loop narrow_loop(ScalarOp op, DType dtype) { return HWY_DYNAMIC_DISPATCH(vector_narrow_loop)(op, dtype); }

}  // namespace weft::cpu
#endif
