#pragma once

// Internal: what a Dim is made of, and how symbols get their values.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/graph/dim.h"
#include "weft/tensor/shape.h"

namespace weft {

struct Symbol {
  enum class Kind : uint8_t {
    named,
    tokens,  // The token count of the sequence axis `name`.
    open,
    quotient,  // This and the rest are derived from the two operands.
    maximum,
  };

  Kind kind = Kind::named;
  std::string name;  // Identifies the symbol. A derived symbol's name is its formula.
  Dims operands;
  mutable std::optional<Dim> settled;  // Of an open symbol.
};

struct Term {
  int64_t coefficient = 0;
  std::vector<std::shared_ptr<const Symbol>> factors;  // Sorted by name.
};

struct Polynomial {
  std::vector<Term> terms;  // Sorted by factors, none zero.
};

Dim dim_of(Symbol symbol);

// The symbol, if `dim` is exactly one; else null.
std::shared_ptr<const Symbol> as_symbol(const Dim& dim);

// The named and token symbols that `dim` depends on, some perhaps more than once.
std::vector<std::shared_ptr<const Symbol>> free_symbols(const Dim& dim);

// Whether the sizes are equal, after settling one of them if it is open.
bool unify(const Dim& a, const Dim& b);

// The values of symbols: numbers in a run, or other Dims when a function is applied to new arguments.
class Bindings {
 public:
  void set(const std::string& name, Dim value);
  const Dim* find(const std::string& name) const;

  // Symbols that have no value stay.
  Dim substitute(const Dim& dim) const;
  Dims substitute(const Dims& dims) const;
  // A symbol that has no value is an error.
  int64_t evaluate(const Dim& dim) const;
  Shape evaluate(const Dims& dims) const;

  // Binds each entry of `pattern` that is a lone unbound symbol to its counterpart in `actual`, and says whether the
  // two then agree.
  bool match(const Dims& pattern, const Dims& actual);

  const std::vector<std::pair<std::string, Dim>>& entries() const { return entries_; }
  bool operator==(const Bindings&) const = default;

 private:
  std::vector<std::pair<std::string, Dim>> entries_;
};

inline Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace weft
