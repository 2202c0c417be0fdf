#pragma once

// Internal: lowers the nodes of a graph, a subgraph or a function, and holds their results by name.

#include <unordered_map>
#include <unordered_set>

#include "weft/serialization/lowering/matching.h"
#include "weft/serialization/onnx/call.h"
#include "weft/serialization/onnx/free_batch.h"
#include "weft/serialization/onnx/sizes.h"
#include "weft/serialization/onnx/stored.h"

namespace weft::onnx_import {

// What a name stands for: nothing, as for an empty optional; a tensor; a stored tensor; or an ONNX sequence, whose
// length is always known.
using Item = std::variant<std::monostate, Variable, std::shared_ptr<Stored>, Variables>;
using Items = std::vector<Item>;

// What all the scopes of one model share.
struct Import {
  const ModelDef& model;
  Sizes sizes;
  FreedBatch freed;
  Dims taken_as_wide;  // Sizes that a Squeeze without axes has kept, and would have removed were they 1.
  Leaves leaves;
  std::unordered_set<std::string_view> names;  // Those that a variable has or will have.
  size_t lowered_nodes = 0;
};

class Scope {
 public:
  // That of the model's own graph. Only its values carry their names.
  explicit Scope(Import& import);

  Import& import() const { return import_; }
  Sizes& sizes() const { return import_.sizes; }
  const FreedBatch& freed() const { return import_.freed; }
  bool is_main() const { return depth_ == 0; }
  // Whether this is, or was called from, a subgraph.
  bool is_in_subgraph() const { return is_in_subgraph_; }
  int64_t opset(std::string_view domain) const;

  const Item& find(const std::string& name) const;
  void define(const std::string& name, Item item);
  // An error for anything but a tensor.
  Variable tensor(const Item& item) const;
  Variables tensors(const Items& items) const;

  // The outputs of `graph`, lowered in this scope. Inputs that have an initializer are not among `inputs`.
  Items run(const GraphDef& graph, Items inputs);
  // The same in a scope inside this one.
  Items run_subgraph(const GraphDef& graph, Items inputs) const;

 private:
  Scope(const Scope& parent, const Opsets& opsets);

  Variables run_function(const FunctionDef& function, Call& call) const;
  void lower(const NodeDef& node);
  void lower_resolved(const NodeDef& node);
  Variable with_names(Variable x, const NodeDef& node, size_t output);

  Import& import_;
  const Opsets& opsets_;
  const Scope* outer_ = nullptr;
  const std::vector<AttributeDef>* arguments_ = nullptr;  // The attributes of the enclosing function.
  size_t depth_ = 0;
  bool is_in_subgraph_ = false;
  std::unordered_map<std::string, Item> items_;
};

// For lowerings that take or give more than tensors.

// Nothing, for one that is left out.
Item item_input(Call& call, size_t index);
// What a lowering returns in order to give `items` as its outputs.
Variables give(Call& call, const Items& items);

}  // namespace weft::onnx_import
