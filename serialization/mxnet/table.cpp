#include "weft/serialization/mxnet/table.h"

#include <sstream>

namespace weft::mxnet {

const Table& Table::complete() {
  // Never freed, since nodes refer to its names.
  static const Table* const table = [] {
    auto* all = new Table;
    for (const auto add :
         {add_arithmetic, add_detection, add_indexing, add_layers, add_losses, add_shapes, add_windows}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

void Table::add(std::string_view names, const Operator& op) {
  std::istringstream words{std::string(names)};
  for (std::string name; words >> name;) {
    const auto entry = operators_.emplace(name, op).first;
    entry->second.name = entry->first;
  }
}

const Operator* Table::find(std::string_view name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

char role_of(const NodeDef& node, size_t input) {
  const Operator* op = Table::complete().find(node.op);
  return op == nullptr ? 'x' : op->role_of(input);
}

}  // namespace weft::mxnet
