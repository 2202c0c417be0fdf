#pragma once

// Internal: a symbol file joined with its weights, and the steps from there to a Function.

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/serialization/model_file.h"
#include "weft/serialization/mxnet/table.h"
#include "weft/tensor/error.h"

namespace weft::mxnet {

// A variable that has no saved array.
struct OpenInput {
  size_t node = 0;
  bool is_label = false;
  std::optional<Dims> shape;  // As the user gave it.
  std::optional<DType> dtype;
};

struct Checkpoint {
  SymbolFile symbols;
  bool with_loss = false;
  std::vector<bool> is_needed;  // For each node.
  std::map<std::string, Variable, std::less<>> weights;
  std::vector<OpenInput> inputs;  // Labels come last.

  const std::string& name_of(const OpenInput& input) const { return symbols.nodes[input.node].name; }
};

// For each node, whether any of `roots` needs it. A loss head needs its label only `with_labels`.
std::vector<bool> needed_by(const SymbolFile& symbols, const std::vector<Entry>& roots, bool with_labels);

class NodeError : public Error {
 public:
  NodeError(size_t node, const std::string& message) : Error(message), node_(node) {}
  size_t node() const { return node_; }

 private:
  size_t node_;
};

// The graph on inputs of these types, or a NodeError. A size that stays open is one too, unless a type has one.
Function lower_graph(const Checkpoint& checkpoint, const std::vector<Type>& inputs, const Dialect& dialect);

// The graph on inputs whose shapes, where the user gave none, are as general as its operators and weights allow.
Function lower_inferring_shapes(const Checkpoint& checkpoint, const Dialect& dialect);

}  // namespace weft::mxnet
