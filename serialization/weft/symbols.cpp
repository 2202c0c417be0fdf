#include "weft/serialization/weft/symbols.h"

#include <set>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

// Their names, shortest first, which is the order of their making.
using OpenNames = std::set<std::pair<size_t, std::string>>;

void collect_open_names(const Dim& dim, OpenNames& names) {
  for (const Term& term : dim.polynomial().terms) {
    for (const auto& factor : term.factors) {
      if (factor->kind == Symbol::Kind::open) names.emplace(factor->name.size(), factor->name);
      for (const Dim& operand : factor->operands) collect_open_names(operand, names);
    }
  }
}

proto::Symbol::Kind stored_kind(Symbol::Kind kind) {
  switch (kind) {
    case Symbol::Kind::named: return proto::Symbol::NAMED;
    case Symbol::Kind::tokens: return proto::Symbol::TOKENS;
    case Symbol::Kind::open: return proto::Symbol::OPEN;
    case Symbol::Kind::quotient: return proto::Symbol::QUOTIENT;
    case Symbol::Kind::maximum: break;
  }
  return proto::Symbol::MAXIMUM;
}

}  // namespace

proto::Dim DimWriter::write(const Dim& dim) {
  number_open_symbols(dim);
  return encode(open_symbols_.substitute(dim));
}

void DimWriter::number_open_symbols(const Dim& dim) {
  OpenNames names;
  collect_open_names(dim, names);
  for (const auto& [length, name] : names) {
    if (open_symbols_.find(name) != nullptr) continue;
    const Symbol renamed = {.kind = Symbol::Kind::open, .name = text("?{}", model_.symbols_size())};
    index_of(renamed);
    open_symbols_.set(name, dim_of(renamed));
  }
}

proto::Dim DimWriter::encode(const Dim& dim) {
  proto::Dim stored;
  for (const Term& term : dim.polynomial().terms) {
    if (term.factors.empty()) {
      stored.set_constant(term.coefficient);
      continue;
    }
    proto::Dim::Term& product = *stored.add_terms();
    product.set_coefficient(term.coefficient);
    for (const auto& factor : term.factors) product.add_symbols(index_of(*factor));
  }
  return stored;
}

uint32_t DimWriter::index_of(const Symbol& symbol) {
  if (const auto known = indices_.find(symbol.name); known != indices_.end()) return known->second;
  proto::Symbol stored;
  stored.set_kind(stored_kind(symbol.kind));
  if (symbol.kind == Symbol::Kind::named || symbol.kind == Symbol::Kind::tokens) stored.set_name(symbol.name);
  for (const Dim& operand : symbol.operands) *stored.add_operands() = encode(operand);
  *model_.add_symbols() = std::move(stored);
  return indices_[symbol.name] = static_cast<uint32_t>(model_.symbols_size() - 1);
}

DimReader::DimReader(const proto::Model& model) {
  for (const proto::Symbol& stored : model.symbols()) {
    auto symbol = as_symbol(decode(stored));
    if (!symbol) fail("symbol {} has a formula that is not in its simplest form", symbols_.size());
    symbols_.push_back(std::move(symbol));
  }
}

Dim DimReader::decode(const proto::Symbol& symbol) const {
  const auto operand = [&](int index) {
    if (symbol.operands_size() != 2) fail("symbol {} has {} operands, not 2", symbols_.size(), symbol.operands_size());
    return read(symbol.operands(index));
  };
  switch (symbol.kind()) {
    case proto::Symbol::NAMED: return Dim::symbol(symbol.name());
    case proto::Symbol::TOKENS: return dim_of({.kind = Symbol::Kind::tokens, .name = symbol.name()});
    case proto::Symbol::OPEN: return Dim::open();
    case proto::Symbol::QUOTIENT: return operand(0) / operand(1);
    case proto::Symbol::MAXIMUM: return max_of(operand(0), operand(1));
    default: fail("symbol {} is of the unknown kind {}", symbols_.size(), static_cast<int>(symbol.kind()));
  }
}

Dim DimReader::read(const proto::Dim& dim) const {
  if (dim.terms().empty()) return dim.constant();
  Polynomial sum = {{{.coefficient = dim.constant()}}};
  for (const proto::Dim::Term& stored : dim.terms()) {
    Term& term = sum.terms.emplace_back(stored.coefficient());
    for (const uint32_t index : stored.symbols()) {
      if (index >= symbols_.size()) fail("a size uses symbol {}, which does not come before it", index);
      term.factors.push_back(symbols_[index]);
    }
  }
  return Dim(std::move(sum));
}

}  // namespace weft
