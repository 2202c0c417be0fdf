#pragma once

// Internal: an ONNX graph as plain data, so that only one file needs protobuf's headers.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/graph/attributes.h"
#include "weft/graph/variable.h"

namespace weft::onnx_export {

// A place in `OnnxModel::names`. The first is the empty name, of an input that is left out.
using ValueId = size_t;
using ValueIds = std::vector<ValueId>;

// An input or output. A size that is open has neither a number nor a name in the file.
struct Port {
  ValueId value = 0;
  Type type;
};

struct OnnxGraph;

struct OnnxNode {
  std::string op_type;
  ValueIds inputs;
  Attributes attributes;
  ValueIds outputs;
  std::vector<OnnxGraph> bodies;
};

struct OnnxGraph {
  std::string name;  // Of a body, also that of its attribute.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<OnnxNode> nodes;
};

struct OnnxModel {
  OnnxGraph graph;
  std::vector<std::pair<ValueId, Tensor>> initializers;
  std::vector<std::string> names;  // Those in use are distinct.
};

// It shares equal nodes and drops unread ones, so a caller may ask for whatever it might need.
class Builder {
 public:
  // A value of that name, or of one like it if it is taken. Without a name it gets one at the end.
  ValueId value(const std::string& name = {});

  // Large tensors are not compared, so ask for each once.
  ValueId initializer(const Tensor& tensor, const std::string& name = {});
  ValueId integers(const Integers& values);

  ValueId add(std::string_view op_type, ValueIds inputs, Attributes attributes = {});
  ValueIds add(OnnxNode node, size_t output_count);

  // Nodes go into the graph that was opened last, and may read the values of those around it.
  void open();
  // `results` are what `graph.outputs` stand for.
  OnnxGraph close(OnnxGraph graph, const ValueIds& results);

  OnnxModel finish(OnnxGraph graph);

 private:
  struct Scope {
    std::vector<OnnxNode> nodes;
    std::unordered_map<std::string, ValueIds> made;
  };

  std::string unique(const std::string& name);
  void name_values(const OnnxGraph& graph);

  std::vector<Scope> scopes_;
  std::vector<std::string> names_ = {""};
  std::unordered_map<std::string, size_t> taken_;  // With the last number that was added to each.
  std::map<ValueId, Tensor> initializers_;
  std::unordered_map<std::string, ValueId> small_initializers_;
};

}  // namespace weft::onnx_export
