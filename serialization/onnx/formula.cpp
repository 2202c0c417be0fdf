#include "weft/serialization/onnx/formula.h"

#include <algorithm>

#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

// No size comes near this, and files write "to the end" as more.
constexpr int64_t beyond_sizes = int64_t{1} << 56;
// How many maxima and quotients a proof may take apart.
constexpr int max_splits = 4;

bool proves_natural(const Dim& dim, int splits);

bool is_natural_symbol(const Symbol& symbol, int splits) {
  const auto is_natural = [&](const Dim& operand) { return splits > 0 && proves_natural(operand, splits - 1); };
  if (symbol.kind == Symbol::Kind::maximum) return std::ranges::any_of(symbol.operands, is_natural);
  return std::ranges::all_of(symbol.operands, is_natural);
}

// Whether `rest + term` is surely 0 or more, where the term is a multiple of one derived symbol.
bool proves_by_operands(const Dim& rest, const Term& term, int splits) {
  const Dims& operands = term.factors[0]->operands;
  if (term.factors[0]->kind == Symbol::Kind::maximum) {
    // A maximum is one of its operands, and no less than either.
    const auto holds_with = [&](const Dim& operand) {
      return proves_natural(rest + operand * term.coefficient, splits);
    };
    return term.coefficient > 0 ? std::ranges::any_of(operands, holds_with) : std::ranges::all_of(operands, holds_with);
  }
  // d * (a / d) is from a - d + 1 to a, and a multiple of d that is over -d is not negative.
  const int64_t divisor = operands[1].known().value_or(0);
  if (divisor < 1) return false;
  const Dim worst = term.coefficient > 0 ? operands[0] - (divisor - 1) : operands[0];
  return proves_natural(rest * divisor + worst * term.coefficient + (divisor - 1), splits);
}

// Whether `dim` is surely 0 or more.
bool proves_natural(const Dim& dim, int splits) {
  if (const auto number = dim.known()) return *number >= 0;
  const std::vector<Term> terms = dim.polynomial().terms;
  const int64_t constant = terms.back().factors.empty() ? terms.back().coefficient : 0;
  const auto is_modest = [](const Term& term) {
    return term.factors.empty() || (term.factors.size() == 1 && term.factors[0]->operands.empty() &&
                                    (term.coefficient == 1 || term.coefficient == -1));
  };
  if (constant >= beyond_sizes && std::ranges::all_of(terms, is_modest)) return true;
  const auto is_natural = [&](const Term& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.factors, [&](const auto& factor) { return is_natural_symbol(*factor, splits); });
  };
  if (std::ranges::all_of(terms, is_natural)) return true;

  // The longest formula goes first, since its operands may cancel the others.
  const auto length = [](const Term& term) {
    return term.factors.size() == 1 && !term.factors[0]->operands.empty() ? term.factors[0]->name.size() : 0;
  };
  const auto split = std::ranges::max_element(terms, {}, length);
  return splits > 0 && length(*split) > 0 && proves_by_operands(dim - Dim(Polynomial{{*split}}), *split, splits - 1);
}

bool is_at_least(const Formula& a, const Formula& b) {
  if (a.value.known() && b.value.known()) return a.value.value() >= b.value.value();
  // Asked before the difference is, which may overflow.
  if (a.value.known() >= beyond_sizes && b.is_size) return true;
  if (b.value.known() && b.value.value() <= 0 && is_never_negative(a)) return true;
  if (a.value.known() && a.value.value() < 0 && b.is_size) return false;
  return proves_natural(a.value - b.value, max_splits);
}

// `max(x, 0)`, spelled one way for x and -x, so that equal sizes more often have equal formulas.
Dim positive_part(const Dim& x) {
  if (x.known() || x.polynomial().terms[0].coefficient > 0) return max_of(x, 0);
  return x + max_of(0 - x, 0);
}

}  // namespace

bool is_never_negative(const Formula& x) { return x.is_size || proves_natural(x.value, max_splits); }

Formula operator+(const Formula& a, const Formula& b) {
  return {a.value + b.value, is_never_negative(a) && is_never_negative(b)};
}

Formula operator-(const Formula& a, const Formula& b) { return b.value == 0 ? a : Formula(a.value - b.value); }

Formula operator*(const Formula& a, const Formula& b) {
  return {a.value * b.value, is_never_negative(a) && is_never_negative(b)};
}

Formula operator/(const Formula& a, const Formula& b) {
  if (b.value.known() && b.value.value() < 0) return (0 - a) / (0 - b);
  if (!is_never_negative(b)) fail("the sign of the divisor {} is not known", b.value);
  if (is_never_negative(a)) return {a.value / b.value, true};
  if (const Dim quotient = a.value / b.value; quotient * b.value == a.value) return quotient;
  return maximum(a, 0).value / b.value - maximum(0 - a, 0).value / b.value;
}

Formula maximum(const Formula& a, const Formula& b) {
  if (is_at_least(a, b)) return a;
  if (is_at_least(b, a)) return b;
  return {b.value + positive_part(a.value - b.value), is_never_negative(a) || is_never_negative(b)};
}

Formula minimum(const Formula& a, const Formula& b) {
  if (is_at_least(a, b)) return b;
  if (is_at_least(b, a)) return a;
  return {a.value - positive_part(a.value - b.value), is_never_negative(a) && is_never_negative(b)};
}

Formula operator<(const Formula& a, const Formula& b) {
  if (is_at_least(a, b)) return 0;
  if (is_at_least(b, a + 1)) return 1;
  const Dim gap = b.value - a.value;
  return {positive_part(gap) - positive_part(gap - 1), true};
}

Formula equal(const Formula& a, const Formula& b) {
  const Formula less = a < b;
  const Formula greater = b < a;
  if (less.value == 1 || greater.value == 1) return 0;
  return {1 - less.value - greater.value, true};
}

Formula where(const Formula& condition, const Formula& if_true, const Formula& if_false) {
  if (const auto holds = condition.value.known()) return *holds != 0 ? if_true : if_false;
  return {if_false.value + condition.value * (if_true.value - if_false.value),
          is_never_negative(if_true) && is_never_negative(if_false)};
}

}  // namespace weft::onnx_import
