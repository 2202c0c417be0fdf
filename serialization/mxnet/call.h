#pragma once

// Internal: one node of a symbol file as its operator's lowering sees it.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/graph/variable.h"
#include "weft/serialization/mxnet/symbol_file.h"

namespace weft::mxnet {

// The strings of a node as values. A key that is "None" counts as absent, and one without a fallback is required.
class Settings {
 public:
  explicit Settings(const NodeDef& node) : node_(node) {}

  bool has(std::string_view key) const;
  // For the few keys where "None" is not the default.
  bool is_none(std::string_view key) const { return node_.attributes.contains(key) && !has(key); }
  std::string_view string(std::string_view key) const;
  bool flag(std::string_view key, bool fallback = false) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  DType dtype(std::string_view key, DType fallback) const;
  // One of `words`, by default the first.
  std::string_view word(std::string_view key, std::initializer_list<std::string_view> words) const;

  // Tuples. An absent or empty one gives the fallback.
  Integers integers(std::string_view key, const Integers& fallback = {}) const;
  std::vector<double> reals(std::string_view key, const std::vector<double>& fallback) const;
  std::vector<std::optional<int64_t>> optional_integers(std::string_view key) const;
  // Exactly `count` numbers.
  Integers each(std::string_view key, size_t count, std::optional<int64_t> fallback = {}) const;

 private:
  const NodeDef& node_;
};

// What holds for all the nodes of a graph.
struct Dialect {
  bool has_numpy_shapes = false;
  bool pooling_rounds_up = false;  // Whether a Pooling without `pooling_convention` is from before July 2016.
};

class Call : public Settings {
 public:
  Call(const NodeDef& node, Variables inputs, const Dialect& dialect)
      : Settings(node), inputs_(std::move(inputs)), dialect_(dialect) {}

  // An input that is not there is an error.
  const Variable& operator[](size_t index) const;
  const Variables& inputs() const { return inputs_; }
  const Dialect& dialect() const { return dialect_; }

  // The attribute `key` as an axis of the first input, counted from the front.
  int64_t axis(std::string_view key, std::optional<int64_t> fallback = {}) const;

 private:
  Variables inputs_;
  Dialect dialect_;
};

}  // namespace weft::mxnet
