// Elementwise operators on formulas.

#include <algorithm>
#include <bit>
#include <numeric>

#include "weft/graph/primitives.h"
#include "weft/serialization/onnx/contents.h"

namespace weft::onnx_import {
namespace {

// Another fraction has been rounded by the division that made it, and only its integer part can be relied on.
bool is_exact(const Element& x) { return std::has_single_bit(static_cast<uint64_t>(x.denominator)); }

std::optional<Element> fraction(const Formula& numerator, int64_t denominator) {
  if (denominator > max_denominator) return std::nullopt;
  return Element{numerator, denominator};
}

Formula rounded_down(const Element& x) { return {x.numerator.value / x.denominator, x.numerator.is_size}; }

std::optional<Element> converted(const Element& x, DType dtype) {
  if (dtype == boolean) return Element{1 - equal(x.numerator, 0)};
  if (dtype == f32 || dtype == f64) return x;
  if (dtype == i32 || dtype == i64) return Element{x.numerator / x.denominator};
  return std::nullopt;
}

std::optional<Element> compute_unary(ScalarOp op, const Element& x, DType dtype) {
  switch (op) {
    case ScalarOp::copy: return x;
    case ScalarOp::cast: return converted(x, dtype);
    case ScalarOp::negate: return Element{0 - x.numerator, x.denominator};
    case ScalarOp::abs: return Element{maximum(x.numerator, 0 - x.numerator), x.denominator};
    case ScalarOp::relu: return Element{maximum(x.numerator, 0), x.denominator};
    case ScalarOp::floor: return Element{rounded_down(x)};
    case ScalarOp::ceil: return Element{rounded_down({x.numerator + (x.denominator - 1), x.denominator})};
    case ScalarOp::logical_not: return Element{{1 - x.numerator.value, true}};
    default: return std::nullopt;
  }
}

std::optional<Element> compute_binary(ScalarOp op, const Element& left, const Element& right, DType dtype) {
  if (!is_exact(left) || !is_exact(right)) return std::nullopt;
  const int64_t unit = std::lcm(left.denominator, right.denominator);
  const Formula a = left.numerator * (unit / left.denominator);
  const Formula b = right.numerator * (unit / right.denominator);
  switch (op) {
    case ScalarOp::add: return Element{a + b, unit};
    case ScalarOp::subtract: return Element{a - b, unit};
    case ScalarOp::logical_and:
    case ScalarOp::multiply: return fraction(left.numerator * right.numerator, left.denominator * right.denominator);
    case ScalarOp::divide:
      if (!is_floating(dtype)) return Element{a / b};
      return b.value.known() > 0 ? fraction(a, b.value.value()) : std::nullopt;
    case ScalarOp::remainder: return Element{{a.value - a.value / b.value * b.value, is_never_negative(b)}, unit};
    case ScalarOp::logical_or:
    case ScalarOp::maximum: return Element{maximum(a, b), unit};
    case ScalarOp::minimum: return Element{minimum(a, b), unit};
    case ScalarOp::equal: return Element{equal(a, b)};
    case ScalarOp::not_equal: return Element{{1 - equal(a, b).value, true}};
    case ScalarOp::less: return Element{a < b};
    case ScalarOp::less_equal: return Element{{1 - (b < a).value, true}};
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Element> compute_element(const Node& node, const Elements& operands) {
  const ScalarOp op = node.is(op::reduce) ? reduction_of(node) : *node.op->scalar;
  const DType dtype = node.types[0].dtype;
  if (op == ScalarOp::select && operands[0]) {
    if (const auto holds = operands[0]->numerator.value.known()) return operands[*holds != 0 ? 1 : 2];
  }
  // Narrower types wrap or round.
  const bool is_wide = dtype == boolean || dtype == i32 || dtype == i64 || dtype == f32 || dtype == f64;
  if (!is_wide || std::ranges::any_of(operands, std::logical_not())) return std::nullopt;
  if (operands.size() == 1) return compute_unary(op, *operands[0], dtype);
  if (operands.size() == 2) return compute_binary(op, *operands[0], *operands[1], dtype);
  if (operands[1]->denominator != operands[2]->denominator) return std::nullopt;
  return Element{where(operands[0]->numerator, operands[1]->numerator, operands[2]->numerator),
                 operands[1]->denominator};
}

}  // namespace weft::onnx_import
