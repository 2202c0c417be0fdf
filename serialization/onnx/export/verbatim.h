#pragma once

// Internal: ONNX's operators as nodes of a Weft graph. Exporting is then a series of rewrites, which may mix them with
// Weft's own operators and reuse its passes.

#include <functional>
#include <optional>
#include <string_view>

#include "weft/graph/passes/graph.h"
#include "weft/serialization/lowering/matching.h"

namespace weft::onnx_export {

// Its attributes are the ONNX node's, but for those that start with '#'. It is not registered, so no file can hold one.
extern const Op verbatim;

// A null input is an optional one that is left out. Where ONNX Runtime has no kernel for the dtype, the node is made in
// `runnable_dtype`, between casts.
Variables onnx_node(std::string_view op_type, Variables inputs, Types results, Attributes attributes = {});
Variable onnx_value(std::string_view op_type, Variables inputs, Type result, Attributes attributes = {});

DType runnable_dtype(std::string_view op_type, DType dtype);

bool is_onnx(const Variable& x, std::string_view op_type);
// The attributes that go into the file.
Attributes onnx_attributes(const Node& node);

// Gives what replaces the outputs of `node`, whose inputs have become `inputs`; or nothing, to keep it.
using Translation = std::function<std::optional<Variables>(const Node& node, const Variables& inputs)>;

// Applies `translation` until it keeps every node.
Graph translated(Graph graph, const Translation& translation);

}  // namespace weft::onnx_export
