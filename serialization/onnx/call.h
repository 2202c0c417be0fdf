#pragma once

// Internal: one node of an ONNX graph, as the function that lowers its operator sees it.
//
// A lowering builds with Weft's ordinary operators, and refuses with `fail`; the caller adds the node and the opset.
// It needs no code for shape arithmetic: what a variable holds is worked out from the graph, when a reader asks.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/graph/variable.h"

namespace weft::onnx_import {

struct NodeDef;
struct AttributeDef;
struct GraphDef;
class Scope;

class Call {
 public:
  Call(const NodeDef& node, Scope& scope);

  const std::string& op_type() const;
  // The version of the operator's domain that the model, or the enclosing function, imports.
  int64_t opset() const;

  // Inputs. The count includes optional ones that are left out in the middle. One that a lowering never asks for is
  // refused after it returns.

  size_t input_count() const;
  bool has_input(size_t index) const;
  // An error if it is left out.
  Variable input(size_t index);
  // Null if it is left out.
  Variable optional_input(size_t index);
  Variables inputs();
  // A weight that training sets and no optimizer does, such as a running mean: a Parameter that is not trainable if the
  // file stores its value, else the same as `input`.
  Variable state(size_t index);

  // What an input holds.

  // If Constants alone decide it. Never the value of a weight, which training may change.
  std::optional<Tensor> known(size_t index);
  // For a setting that the graph cannot do without, such as axes or a scale factor. It may also come from a weight, or
  // from an input of the model through `LoadOptions::example_input`. Anything else is an error. Prefer `input` wherever
  // a variable will do, and `sizes` for a size.
  Tensor fixed(size_t index);
  // The same, flattened and converted.
  std::vector<int64_t> fixed_integers(size_t index);
  std::vector<double> fixed_reals(size_t index);
  // The elements of an integer tensor, as numbers or formulas in the model's symbols. Those that depend on an input of
  // the model are fixed if they can be; the rest become symbols that the run binds, and must not be negative there.
  Dims sizes(size_t index);

  // Outputs. A lowering gives a variable for each, in order. It may give more than the node has, and may give null
  // for, or stop before, one that is not wanted.

  size_t output_count() const;
  bool wants_output(size_t index) const;

  // Attributes. One that a lowering never reads is refused after it returns; `has` does not read. Another type is an
  // error, and so is a missing attribute where there is no fallback.

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  // An integer that must be 0 or 1.
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string string(std::string_view name, std::optional<std::string_view> fallback = {});
  // A string that must be one of `choices`, by default the first.
  std::string_view choice(std::string_view name, const std::vector<std::string_view>& choices);
  // An integer that names an element type. One that Weft lacks, such as float8, is an error.
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  // Lists are empty if they are missing.
  std::vector<int64_t> integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> strings(std::string_view name);
  Tensor tensor(std::string_view name);
  const GraphDef& graph(std::string_view name);

  // For an attribute or an input that cannot change the result, such as a hint. Say why at the call.
  void ignore(std::string_view name);
  void ignore_input(size_t index);

  // For the importer itself, and for operators on graphs and ONNX sequences.

  const NodeDef& node() const { return node_; }
  Scope& scope() const { return scope_; }
  // Fails unless every attribute and input has been read.
  void expect_all_read() const;

 private:
  const AttributeDef* read(std::string_view name);
  template <class T>
  const T* read_as(std::string_view name, std::string_view kind, bool is_required);

  const NodeDef& node_;
  Scope& scope_;
  std::vector<bool> read_attributes_;
  std::vector<bool> read_inputs_;
};

}  // namespace weft::onnx_import
