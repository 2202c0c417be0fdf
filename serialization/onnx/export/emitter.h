#pragma once

// Internal: from a Function to the nodes of an ONNX graph.

#include <map>
#include <string>
#include <unordered_map>

#include "weft/graph/function.h"
#include "weft/graph/node.h"
#include "weft/serialization/lowering/unsupported.h"
#include "weft/serialization/onnx/export/builder.h"

namespace weft::onnx_export {

// `function` in evaluation mode, with its sequences padded. Operators that ONNX cannot express are one error.
OnnxModel to_onnx(const Function& function);

// Writes one `lowered` graph or body. Sizes become arithmetic on the shapes of the values that have them.
class Emitter {
 public:
  Emitter(Builder& builder, lowering::Unsupported& unsupported) : builder_(builder), unsupported_(unsupported) {}

  void bind(const Variable& x, ValueId value);
  // Writes whatever `roots` need that is not written yet.
  ValueIds emit(const Variables& roots);

 private:
  ValueIds emit(const Node& node, ValueIds inputs);
  ValueIds emit_verbatim(const Node& node, ValueIds inputs);
  ValueIds emit_cond(const Node& node, const ValueIds& inputs);
  ValueIds emit_while_loop(const Node& node, const ValueIds& inputs);
  // The last inputs of `body` are the values `captured`, and the others become those of the graph.
  OnnxGraph emit_body(std::string name, const Function& body, const ValueIds& captured);

  ValueId reshaped(ValueId x, const Dims& dims);
  ValueId expanded(ValueId x, const Type& type);
  ValueId sliced(ValueId x, const Node& slice);
  ValueId concatenated(const ValueIds& parts, const Node& concat);

  // int64 [1], and int64 [the number of `dims`].
  ValueId size_of(const Dim& dim);
  ValueId sizes_of(const Dims& dims);

  Builder& builder_;
  lowering::Unsupported& unsupported_;
  std::unordered_map<Variable, ValueId> values_;
  std::map<std::string, ValueId> symbols_;
};

}  // namespace weft::onnx_export
