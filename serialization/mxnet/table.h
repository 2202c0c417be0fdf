#pragma once

// Internal: the MXNet operators that load. Each file in operators/ adds one family.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/serialization/mxnet/call.h"

namespace weft::mxnet {

// A lowering gives one Variable or several.
struct Results {
  Results(Variable only) : outputs{std::move(only)} {}
  Results(Variables outputs) : outputs(std::move(outputs)) {}

  Variables outputs;
};

struct Operator {
  std::function<Results(const Call& call)> lower;
  // A letter for each input, where one of them is special: 'w' for a weight, 's' for a running statistic, 'l' for a
  // label, which only `loss` reads, 'i' for indices, whose dtype is their own, and 'x' for any other.
  std::string_view roles;
  // Of a loss head: a scalar whose gradient is what MXNet sends back in place of the one that arrives.
  Variable (*loss)(const Call& call) = nullptr;

  std::string_view name;  // Set by the table, and as lasting as it.

  char role_of(size_t input) const { return input < roles.size() ? roles[input] : 'x'; }
};

class Table {
 public:
  // Of all the families.
  static const Table& complete();

  // `names` are the operator's spellings, with spaces between.
  void add(std::string_view names, const Operator& op);
  // Null if there is none.
  const Operator* find(std::string_view name) const;

 private:
  std::map<std::string, Operator, std::less<>> operators_;
};

// As `Operator::role_of`, for any node.
char role_of(const NodeDef& node, size_t input);

void add_arithmetic(Table& table);
void add_detection(Table& table);
void add_indexing(Table& table);
void add_layers(Table& table);
void add_losses(Table& table);
void add_shapes(Table& table);
void add_windows(Table& table);

}  // namespace weft::mxnet
