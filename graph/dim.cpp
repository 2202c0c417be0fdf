#include "weft/graph/dim.h"

#include <algorithm>
#include <atomic>
#include <tuple>

#include "weft/graph/symbol.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

using Factor = std::shared_ptr<const Symbol>;

// Formulas can double in size with each operation, so a short file could otherwise ask for any amount of work.
constexpr size_t max_terms = 256;
constexpr size_t max_factors = 64;
constexpr size_t max_formula_length = 4096;

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("the size {} * {} overflows 64 bits", a, b);
  return product;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) fail("the size {} is divided by zero", a);
  if (b == -1) return checked_product(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool by_name(const Factor& a, const Factor& b) { return a->name < b->name; }

bool same_factors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors, [](const Factor& x, const Factor& y) { return x->name == y->name; });
}

// The constant term comes last, as people write it.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, by_name);
}

std::vector<Term> collected(std::vector<Term> terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, by_name);
  std::ranges::sort(terms, precedes);
  std::vector<Term> sums;
  for (Term& term : terms) {
    if (term.factors.size() > max_factors) fail("a size is a product of more than {} symbols", max_factors);
    if (sums.empty() || !same_factors(sums.back(), term)) {
      sums.push_back(std::move(term));
    } else {
      sums.back().coefficient = checked_sum(sums.back().coefficient, term.coefficient);
    }
  }
  std::erase_if(sums, [](const Term& term) { return term.coefficient == 0; });
  if (sums.size() > max_terms) fail("a size is a sum of more than {} terms", max_terms);
  return sums;
}

std::vector<Term> multiplied(const std::vector<Term>& a, const std::vector<Term>& b) {
  std::vector<Term> terms;
  for (const Term& left : a) {
    for (const Term& right : b) {
      Term& term = terms.emplace_back(checked_product(left.coefficient, right.coefficient), left.factors);
      term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
    }
  }
  return collected(std::move(terms));
}

std::string operand_text(const Dim& dim) {
  return dim.known() || as_symbol(dim) ? to_string(dim) : "(" + to_string(dim) + ")";
}

std::string formula(Symbol::Kind kind, const Dim& a, const Dim& b) {
  std::string name =
      kind == Symbol::Kind::quotient ? text("({} / {})", operand_text(a), operand_text(b)) : text("max({}, {})", a, b);
  if (name.size() > max_formula_length) fail("a size has a formula of over {} characters", max_formula_length);
  return name;
}

// Whether an open symbol in it has been settled since it was made. Open symbols alone have a '?' in their name.
bool is_outdated(const Symbol& symbol) {
  if (symbol.operands.empty()) return symbol.settled.has_value();
  return symbol.name.find('?') != std::string::npos &&
         symbol.name != formula(symbol.kind, symbol.operands[0], symbol.operands[1]);
}

bool is_outdated(const Polynomial& polynomial) {
  return std::ranges::any_of(polynomial.terms, [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const Factor& factor) { return is_outdated(*factor); });
  });
}

Dim current_value(const Factor& factor) {
  if (!is_outdated(*factor)) return Dim(Polynomial{{{1, {factor}}}});
  if (factor->settled) return *factor->settled;
  const Dims& operands = factor->operands;
  return factor->kind == Symbol::Kind::quotient ? operands[0] / operands[1] : max_of(operands[0], operands[1]);
}

// `a / b` where b is one term that divides every term of `a`, or every term but a constant if b is a number.
std::optional<Dim> exact_quotient(Polynomial a, const Polynomial& b) {
  if (b.terms.size() != 1) return std::nullopt;
  const Term& divisor = b.terms[0];
  for (Term& term : a.terms) {
    const int64_t quotient = floor_quotient(term.coefficient, divisor.coefficient);
    if (!term.factors.empty() && checked_product(quotient, divisor.coefficient) != term.coefficient)
      return std::nullopt;
    term.coefficient = quotient;
    for (const Factor& factor : divisor.factors) {
      const auto found = std::ranges::find(term.factors, factor->name, &Symbol::name);
      if (found == term.factors.end()) return std::nullopt;
      term.factors.erase(found);
    }
  }
  return Dim(std::move(a));
}

}  // namespace

Dim::Dim(Polynomial polynomial) {
  std::vector<Term> terms = collected(std::move(polynomial.terms));
  if (terms.empty()) return;
  if (terms[0].factors.empty()) {
    constant_ = terms[0].coefficient;
  } else {
    symbolic_ = std::make_shared<const Polynomial>(std::move(terms));
  }
}

Dim Dim::symbol(std::string_view name) {
  if (name.empty()) fail("a symbolic dimension needs a name");
  return dim_of({.kind = Symbol::Kind::named, .name = std::string(name)});
}

Dim Dim::open() {
  static std::atomic<uint64_t> count = 0;
  return dim_of({.kind = Symbol::Kind::open, .name = text("?{}", ++count)});
}

Polynomial Dim::polynomial() const {
  if (!symbolic_) return constant_ == 0 ? Polynomial{} : Polynomial{{{constant_, {}}}};
  if (!is_outdated(*symbolic_)) return *symbolic_;
  Dim sum;
  for (const Term& term : symbolic_->terms) {
    Dim product = term.coefficient;
    for (const Factor& factor : term.factors) product = product * current_value(factor);
    sum = sum + product;
  }
  return sum.polynomial();
}

std::optional<int64_t> Dim::known() const {
  if (!symbolic_) return constant_;
  return is_outdated(*symbolic_) ? Dim(polynomial()).known() : std::nullopt;
}

int64_t Dim::value() const {
  if (const auto number = known()) return *number;
  fail("expected a fixed size, got {}", *this);
}

bool Dim::is_open() const {
  const Factor symbol = symbolic_ ? as_symbol(*this) : nullptr;
  return symbol && symbol->kind == Symbol::Kind::open;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.symbolic_ && !b.symbolic_) return checked_sum(a.constant_, b.constant_);
  Polynomial sum = a.polynomial();
  for (Term& term : b.polynomial().terms) sum.terms.push_back(std::move(term));
  return Dim(std::move(sum));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.symbolic_ && !b.symbolic_) return checked_product(a.constant_, b.constant_);
  if (!a.symbolic_ && a.constant_ == 1) return b;
  if (!b.symbolic_ && b.constant_ == 1) return a;
  return Dim(Polynomial{multiplied(a.polynomial().terms, b.polynomial().terms)});
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a.known() && b.known()) return floor_quotient(a.value(), b.value());
  if (b == 0) fail("the size {} is divided by zero", a);
  if (a == b) return 1;
  if (const auto exact = exact_quotient(a.polynomial(), b.polynomial())) return *exact;
  return dim_of({Symbol::Kind::quotient, formula(Symbol::Kind::quotient, a, b), {a, b}});
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.symbolic_ == b.symbolic_) return a.constant_ == b.constant_;
  if (!a.symbolic_ || !b.symbolic_) return a.known() == b.known();
  return std::ranges::equal(a.polynomial().terms, b.polynomial().terms, [](const Term& x, const Term& y) {
    return x.coefficient == y.coefficient && same_factors(x, y);
  });
}

Dim max_of(const Dim& a, const Dim& b) {
  if (const auto difference = (a - b).known()) return *difference >= 0 ? a : b;
  const auto& [first, second] = to_string(a) < to_string(b) ? std::tie(a, b) : std::tie(b, a);
  return dim_of({Symbol::Kind::maximum, formula(Symbol::Kind::maximum, first, second), {first, second}});
}

Dim min_of(const Dim& a, const Dim& b) { return a + b - max_of(a, b); }

Dim element_count(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

std::string to_string(const Dim& dim) {
  std::string result;
  for (const Term& term : dim.polynomial().terms) {
    std::string product = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (product == "1" && !term.factors.empty()) product.clear();
    for (const Factor& factor : term.factors) product += (product.empty() ? "" : "*") + factor->name;
    if (!result.empty()) result += term.coefficient < 0 ? " - " : " + ";
    if (result.empty() && term.coefficient < 0) result = "-";
    result += product;
  }
  return result.empty() ? "0" : result;
}

}  // namespace weft
