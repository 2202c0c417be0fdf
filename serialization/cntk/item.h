#pragma once

// Internal: the tree of dictionaries and lists that a CNTK file holds.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weft/serialization/mapped_file.h"

namespace weft::cntk {

// A shape as the file has it: the size that varies fastest comes first.
using Sizes = std::vector<int64_t>;

// Negative sizes stand for ones that the data decides, but for this shape, of which not even the rank is known.
inline bool is_unknown(const Sizes& sizes) { return sizes == Sizes{-2}; }

struct Axis {
  // Indices with a meaning of their own. Any other is that of a static axis, in the file's order.
  static constexpr int64_t dynamic = 2147483647;
  static constexpr int64_t all_static = dynamic - 1;
  static constexpr int64_t unknown = dynamic - 2;
  static constexpr int64_t end = dynamic - 3;
  static constexpr int64_t all = dynamic - 4;

  int64_t index = 0;
  std::string name;
  bool is_ordered = false;

  // Early releases put a sequence of one step on an axis of this name.
  bool is_sequence() const { return index == dynamic && is_ordered && name != "__noSequenceAxis"; }
};

// A value of any kind. Asking for another kind, or for a missing key, is an error that names the key.
class Item {
 public:
  // The dictionary in a file of either framing.
  static Item parse(const MappedFile& file);

  const std::string& key() const { return key_; }

  bool flag() const;
  int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const Sizes& sizes() const;
  const Axis& axis() const;
  const Tensor& tensor() const;  // Row-major and read-only.

  // Of a list or a dictionary.
  const std::vector<Item>& items() const;
  const Item* find(std::string_view key) const;
  const Item& operator[](std::string_view key) const;
  // A list of integers or flags, or a shape.
  Sizes integers() const;

  bool flag_or(std::string_view key, bool absent) const;
  int64_t integer_or(std::string_view key, int64_t absent) const;

 private:
  class Parser;

  template <class T>
  const T& as(std::string_view kind) const;

  std::string key_;  // The elements of a list have the list's.
  std::variant<std::monostate, int64_t, double, std::string, Sizes, Axis, Tensor, std::vector<Item>> value_;
};

// From CNTK's number for it.
DType dtype_of_code(int64_t code);

}  // namespace weft::cntk
