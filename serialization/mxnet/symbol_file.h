#pragma once

// Internal: the graph in an MXNet symbol file, of any version, brought up to the rules of 1.9.

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::mxnet {

// One output of a node.
struct Entry {
  size_t node = 0;
  size_t output = 0;
};

struct NodeDef {
  std::string op;
  std::string name;
  std::vector<Entry> inputs;  // Of earlier nodes.
  std::map<std::string, std::string, std::less<>> attributes;

  bool is_variable() const { return op == "null"; }
};

struct SymbolFile {
  std::vector<NodeDef> nodes;
  std::vector<Entry> heads;
  // Whether a scalar has rank 0 and an unknown size is -1. Otherwise a scalar is [1], and an unknown size is 0.
  bool has_numpy_shapes = false;
  // Whether it has a Pooling from before `pooling_convention`, which rounded up until July 2016 and down afterwards.
  bool has_unstated_rounding = false;
};

SymbolFile parse_symbol_file(std::string_view json);

}  // namespace weft::mxnet
