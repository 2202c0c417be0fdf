#pragma once

// Internal: what an ONNX file says, as plain data, so that few files need protobuf's headers.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "weft/serialization/mapped_file.h"
#include "weft/serialization/model_file.h"

namespace weft::onnx_import {

// A tensor is read when it is first used, so one that Weft cannot hold is refused with the node that needs it.
struct LazyTensor {
  std::function<Tensor()> read;
  // Set for large arrays of floats: a Parameter of this name that has not copied them out of the file.
  std::function<Variable(std::string name)> as_parameter;

  Tensor operator()() const { return read(); }
};

using TensorDef = std::shared_ptr<const LazyTensor>;

struct GraphDef;

struct AttributeDef {
  std::string name;
  // Empty for a kind that no operator takes, and for a reference.
  std::variant<std::monostate, int64_t, double, std::string, TensorDef, std::shared_ptr<const GraphDef>,
               std::vector<int64_t>, std::vector<double>, std::vector<std::string>>
      value;
  std::string reference;  // In a function: the attribute of the call that gives the value.
};

struct NodeDef {
  std::string name;
  std::string domain;  // Empty for the default one.
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;  // An empty name is one that is left out.
  std::vector<std::string> outputs;
  std::vector<AttributeDef> attributes;

  // As in the table of operators.
  std::string full_type() const { return domain.empty() ? op_type : domain + "." + op_type; }
  // Which of the model's functions it would call.
  std::string function_key() const { return overload.empty() ? full_type() : full_type() + ":" + overload; }
  // Its name, or that of its first output.
  const std::string& label() const { return name.empty() && !outputs.empty() ? outputs[0] : name; }
};

// An input or output of a graph.
struct ValueDef {
  // A number, a name, or neither.
  using Size = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  bool is_tensor = true;     // Also of an optional tensor, and where the file gives no type.
  int64_t element_type = 0;  // 0 if the file gives none.
  std::optional<std::vector<Size>> shape;
};

struct GraphDef {
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
  std::map<std::string, TensorDef, std::less<>> initializers;
  std::vector<NodeDef> nodes;
};

using Opsets = std::map<std::string, int64_t, std::less<>>;  // By domain.

struct FunctionDef {
  GraphDef body;
  Opsets opsets;
  std::vector<AttributeDef> attributes;  // Those that a call may give, with any defaults.
};

struct ModelDef {
  GraphDef graph;
  Opsets opsets;
  std::map<std::string, FunctionDef, std::less<>> functions;
  Metadata metadata;
};

ModelDef parse_model(const MappedFile& file);

// A type that Weft lacks is an error.
DType dtype_of_element_type(int64_t element_type);
int element_type_of(DType dtype);

}  // namespace weft::onnx_import
