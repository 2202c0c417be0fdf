#include <cmath>
#include <cstring>
#include <functional>

#include "weft/kernels/reference/arithmetic.h"
#include "weft/kernels/reference/reference.h"
#include "weft/tensor/convert.h"
#include "weft/tensor/text.h"

namespace weft::reference {
namespace {

template <class T, class Function>
ScalarLoop unary(Function /*function*/) {
  return [](void* result, const void* a, const void*, const void*, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      static_cast<T*>(result)[i] = convert<T>(Function{}(Arithmetic<T>{static_cast<const T*>(a)[i]}));
    }
  };
}

template <class T, class Result = T, class Function>
ScalarLoop binary(Function /*function*/) {
  return [](void* result, const void* a, const void* b, const void*, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      static_cast<Result*>(result)[i] = convert<Result>(
          Function{}(Arithmetic<T>{static_cast<const T*>(a)[i]}, Arithmetic<T>{static_cast<const T*>(b)[i]}));
    }
  };
}

template <class T>
void copy_loop(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  if (count > 0) std::memmove(result, a, count * sizeof(T));
}

template <class To, class From>
void cast_loop(void* result, const void* a, const void* /*b*/, const void* /*c*/, size_t count) {
  convert_elements(result, dtype_of<To>(), a, dtype_of<From>(), count);
}

template <class T>
void select_loop(void* result, const void* a, const void* b, const void* c, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    // Reading both leaves no branch to mispredict.
    const T if_true = static_cast<const T*>(b)[i];
    const T if_false = static_cast<const T*>(c)[i];
    static_cast<T*>(result)[i] = static_cast<const bool*>(a)[i] ? if_true : if_false;
  }
}

template <class T>
ScalarLoop float_loop(ScalarOp op) {
  using Real = Arithmetic<T>;
  switch (op) {
    case ScalarOp::floor: return unary<T>([](Real x) { return std::floor(x); });
    case ScalarOp::ceil: return unary<T>([](Real x) { return std::ceil(x); });
    case ScalarOp::round: return unary<T>([](Real x) { return std::rint(x); });
    case ScalarOp::sqrt: return unary<T>([](Real x) { return std::sqrt(x); });
    case ScalarOp::rsqrt: return unary<T>([](Real x) { return 1 / std::sqrt(x); });
    case ScalarOp::exp: return unary<T>([](Real x) { return std::exp(x); });
    case ScalarOp::expm1: return unary<T>([](Real x) { return std::expm1(x); });
    case ScalarOp::log: return unary<T>([](Real x) { return std::log(x); });
    case ScalarOp::log1p: return unary<T>([](Real x) { return std::log1p(x); });
    case ScalarOp::sin: return unary<T>([](Real x) { return std::sin(x); });
    case ScalarOp::cos: return unary<T>([](Real x) { return std::cos(x); });
    case ScalarOp::tan: return unary<T>([](Real x) { return std::tan(x); });
    case ScalarOp::asin: return unary<T>([](Real x) { return std::asin(x); });
    case ScalarOp::acos: return unary<T>([](Real x) { return std::acos(x); });
    case ScalarOp::atan: return unary<T>([](Real x) { return std::atan(x); });
    case ScalarOp::sinh: return unary<T>([](Real x) { return std::sinh(x); });
    case ScalarOp::cosh: return unary<T>([](Real x) { return std::cosh(x); });
    case ScalarOp::tanh: return unary<T>([](Real x) { return std::tanh(x); });
    case ScalarOp::sigmoid: return unary<T>([](Real x) { return 1 / (1 + std::exp(-x)); });
    case ScalarOp::erf: return unary<T>([](Real x) { return std::erf(x); });
    default: return nullptr;
  }
}

template <class T>
ScalarLoop number_loop(ScalarOp op) {
  using Number = Arithmetic<T>;
  switch (op) {
    case ScalarOp::negate: return unary<T>(arithmetic::negate);
    case ScalarOp::abs: return unary<T>(arithmetic::abs);
    case ScalarOp::sign: return unary<T>(arithmetic::sign);
    case ScalarOp::relu: return unary<T>([](Number x) { return arithmetic::maximum(x, Number{0}); });
    case ScalarOp::add: return binary<T>(arithmetic::add);
    case ScalarOp::subtract: return binary<T>(arithmetic::subtract);
    case ScalarOp::multiply: return binary<T>(arithmetic::multiply);
    case ScalarOp::divide: return binary<T>(arithmetic::divide);
    case ScalarOp::remainder: return binary<T>(arithmetic::remainder);
    case ScalarOp::power: return binary<T>(arithmetic::power);
    case ScalarOp::if_positive: return binary<T>([](Number a, Number b) { return a > 0 ? b : Number{0}; });
    default: break;
  }
  if constexpr (std::integral<T>) {
    return nullptr;
  } else {
    return float_loop<T>(op);
  }
}

ScalarLoop boolean_loop(ScalarOp op) {
  switch (op) {
    case ScalarOp::logical_not: return unary<bool>(std::logical_not());
    case ScalarOp::logical_and: return binary<bool>(std::bit_and<bool>());
    case ScalarOp::logical_or: return binary<bool>(std::bit_or<bool>());
    default: return nullptr;
  }
}

// Null if `op` does not take T.
template <class T>
ScalarLoop loop_of(ScalarOp op, DType result) {
  switch (op) {
    case ScalarOp::copy: return copy_loop<T>;
    case ScalarOp::cast: return dispatch(result, []<class To>() -> ScalarLoop { return cast_loop<To, T>; });
    case ScalarOp::select: return select_loop<T>;
    case ScalarOp::maximum: return binary<T>(arithmetic::maximum);
    case ScalarOp::minimum: return binary<T>(arithmetic::minimum);
    case ScalarOp::equal: return binary<T, bool>(std::equal_to());
    case ScalarOp::not_equal: return binary<T, bool>(std::not_equal_to());
    case ScalarOp::less: return binary<T, bool>(std::less());
    case ScalarOp::less_equal: return binary<T, bool>(std::less_equal());
    default: break;
  }
  if constexpr (std::same_as<T, bool>) {
    return boolean_loop(op);
  } else {
    return number_loop<T>(op);
  }
}

}  // namespace

ScalarLoop scalar_loop(ScalarOp op, DType operand, DType result) {
  const ScalarLoop loop = dispatch(operand, [&]<class T>() { return loop_of<T>(op, result); });
  const ScalarInfo& info = info_of(op);
  if (loop == nullptr || (op != ScalarOp::cast && result != (info.compares ? boolean : operand))) {
    fail("{} does not give {} from {}", info.name, result, operand);
  }
  return loop;
}

}  // namespace weft::reference
