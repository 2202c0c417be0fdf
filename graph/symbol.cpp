#include "weft/graph/symbol.h"

#include <algorithm>

#include "weft/tensor/text.h"

namespace weft {
namespace {

bool mentions(const Dim& dim, const Symbol& symbol) {
  for (const Term& term : dim.polynomial().terms) {
    for (const auto& factor : term.factors) {
      const auto in_operand = [&](const Dim& operand) { return mentions(operand, symbol); };
      if (factor->name == symbol.name || std::ranges::any_of(factor->operands, in_operand)) return true;
    }
  }
  return false;
}

bool settle(const Dim& open, const Dim& value) {
  if (!open.is_open()) return false;
  const auto symbol = as_symbol(open);
  if (mentions(value, *symbol)) return false;
  symbol->settled = value;
  return true;
}

}  // namespace

Dim dim_of(Symbol symbol) { return Dim(Polynomial{{{1, {std::make_shared<const Symbol>(std::move(symbol))}}}}); }

std::shared_ptr<const Symbol> as_symbol(const Dim& dim) {
  const std::vector<Term> terms = dim.polynomial().terms;
  const bool is_lone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_lone ? terms[0].factors[0] : nullptr;
}

std::vector<std::shared_ptr<const Symbol>> free_symbols(const Dim& dim) {
  std::vector<std::shared_ptr<const Symbol>> symbols;
  if (dim.known()) return symbols;
  for (const Term& term : dim.polynomial().terms) {
    for (const auto& factor : term.factors) {
      if (factor->kind == Symbol::Kind::named || factor->kind == Symbol::Kind::tokens) symbols.push_back(factor);
      for (const Dim& operand : factor->operands) {
        for (auto& inner : free_symbols(operand)) symbols.push_back(std::move(inner));
      }
    }
  }
  return symbols;
}

bool unify(const Dim& a, const Dim& b) { return a == b || settle(a, b) || settle(b, a); }

void Bindings::set(const std::string& name, Dim value) {
  const auto entry = std::ranges::find(entries_, name, &std::pair<std::string, Dim>::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

const Dim* Bindings::find(const std::string& name) const {
  const auto entry = std::ranges::find(entries_, name, &std::pair<std::string, Dim>::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

Dim Bindings::substitute(const Dim& dim) const {
  if (const auto number = dim.known()) return *number;
  const auto value_of = [&](const std::shared_ptr<const Symbol>& symbol) {
    const Dims operands = substitute(symbol->operands);
    if (symbol->kind == Symbol::Kind::quotient) return operands[0] / operands[1];
    if (symbol->kind == Symbol::Kind::maximum) return max_of(operands[0], operands[1]);
    const Dim* bound = find(symbol->name);
    return bound != nullptr ? *bound : Dim(Polynomial{{{1, {symbol}}}});
  };
  Dim sum;
  for (const Term& term : dim.polynomial().terms) {
    Dim product = term.coefficient;
    for (const auto& factor : term.factors) product = product * value_of(factor);
    sum = sum + product;
  }
  return sum;
}

Dims Bindings::substitute(const Dims& dims) const {
  Dims result;
  result.reserve(dims.size());
  for (const Dim& dim : dims) result.push_back(substitute(dim));
  return result;
}

int64_t Bindings::evaluate(const Dim& dim) const {
  if (!dim.symbolic_) return dim.constant_;
  // Binding a plan evaluates thousands of sizes, nearly all a multiple of one symbol.
  const std::vector<Term>& terms = dim.symbolic_->terms;
  if (terms.size() == 1 && terms[0].factors.size() == 1) {
    const Dim* bound = find(terms[0].factors[0]->name);
    if (bound != nullptr && !bound->symbolic_) return (*bound * terms[0].coefficient).constant_;
  }
  const Dim value = substitute(dim);
  if (const auto number = value.known()) return *number;
  fail("nothing gives a value to the size {}", value);
}

Shape Bindings::evaluate(const Dims& dims) const {
  Shape shape;
  shape.reserve(dims.size());
  for (const Dim& dim : dims) shape.push_back(evaluate(dim));
  return shape;
}

bool Bindings::match(const Dims& pattern, const Dims& actual) {
  if (pattern.size() != actual.size()) return false;
  for (size_t axis = 0; axis < pattern.size(); ++axis) {
    const auto symbol = pattern[axis].known() ? nullptr : as_symbol(pattern[axis]);
    const bool is_free = symbol && (symbol->kind == Symbol::Kind::named || symbol->kind == Symbol::Kind::tokens);
    if (is_free && find(symbol->name) == nullptr) set(symbol->name, actual[axis]);
  }
  return std::ranges::equal(substitute(pattern), actual, unify);
}

}  // namespace weft
