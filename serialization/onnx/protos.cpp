// From ONNX's messages to definitions. The bytes of tensors are moved out of the messages.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <limits>

#include "weft/serialization/onnx/tensors.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

using Folder = std::shared_ptr<DataFolder>;
using onnx::AttributeProto;

GraphDef take_graph(onnx::GraphProto& proto, const Folder& folder);

template <class T, class Field>
std::vector<T> list_of(const Field& field) {
  return {field.begin(), field.end()};
}

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Field>
void append_bytes(std::string& bytes, const Field& field) {
  if (!field.empty()) bytes.append(reinterpret_cast<const char*>(field.data()), field.size() * sizeof(field[0]));
}

TensorRecord take_record(onnx::TensorProto& proto, const Folder& folder) {
  if (proto.has_segment()) fail("the tensor \"{}\" is stored in segments", proto.name());
  TensorRecord record{.name = proto.name(),
                      .element_type = proto.data_type(),
                      .shape = list_of<int64_t>(proto.dims()),
                      .narrow_elements = list_of<int64_t>(proto.int32_data())};
  const auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
  append_bytes(*bytes, proto.float_data());
  append_bytes(*bytes, proto.double_data());
  append_bytes(*bytes, proto.int64_data());
  if (proto.data_type() == onnx::TensorProto::UINT32) {
    record.narrow_elements = list_of<int64_t>(proto.uint64_data());
  } else {
    append_bytes(*bytes, proto.uint64_data());
  }
  record.bytes = *bytes;
  record.owner = bytes;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    record.folder = folder;
    for (const auto& entry : proto.external_data()) record.external[entry.key()] = entry.value();
  }
  return record;
}

TensorDef take_tensor(onnx::TensorProto& proto, const Folder& folder) {
  return lazy_tensor(take_record(proto, folder));
}

TensorDef take_tensor(onnx::SparseTensorProto& proto, const Folder& folder) {
  return lazy_sparse_tensor(take_tensor(*proto.mutable_values(), folder), take_tensor(*proto.mutable_indices(), folder),
                            list_of<int64_t>(proto.dims()));
}

// Protobuf's limit on nesting bounds the recursion.
AttributeDef take_attribute(AttributeProto& proto, const Folder& folder) {
  AttributeDef attribute{.name = proto.name(), .reference = proto.ref_attr_name()};
  if (!attribute.reference.empty()) return attribute;
  auto& value = attribute.value;
  switch (proto.type()) {
    case AttributeProto::INT: value = int64_t{proto.i()}; break;
    case AttributeProto::FLOAT: value = double{proto.f()}; break;
    case AttributeProto::STRING: value = proto.s(); break;
    case AttributeProto::TENSOR: value = take_tensor(*proto.mutable_t(), folder); break;
    case AttributeProto::SPARSE_TENSOR: value = take_tensor(*proto.mutable_sparse_tensor(), folder); break;
    case AttributeProto::GRAPH: value = std::make_shared<const GraphDef>(take_graph(*proto.mutable_g(), folder)); break;
    case AttributeProto::INTS: value = list_of<int64_t>(proto.ints()); break;
    case AttributeProto::FLOATS: value = list_of<double>(proto.floats()); break;
    case AttributeProto::STRINGS: value = list_of<std::string>(proto.strings()); break;
    default: break;
  }
  return attribute;
}

NodeDef take_node(onnx::NodeProto& proto, const Folder& folder) {
  NodeDef node{.name = proto.name(),
               .domain = plain_domain(proto.domain()),
               .op_type = proto.op_type(),
               .overload = proto.overload(),
               .inputs = list_of<std::string>(proto.input()),
               .outputs = list_of<std::string>(proto.output())};
  for (auto& attribute : *proto.mutable_attribute()) node.attributes.push_back(take_attribute(attribute, folder));
  return node;
}

ValueDef value_of(const onnx::ValueInfoProto& proto) {
  const onnx::TypeProto& type =
      proto.type().has_optional_type() ? proto.type().optional_type().elem_type() : proto.type();
  ValueDef value{.name = proto.name(),
                 .is_tensor = type.has_tensor_type() || type.value_case() == onnx::TypeProto::VALUE_NOT_SET,
                 .element_type = type.tensor_type().elem_type()};
  if (!type.tensor_type().has_shape()) return value;
  value.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    ValueDef::Size& size = value.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) size = int64_t{dim.dim_value()};
    if (!dim.dim_param().empty()) size = dim.dim_param();
  }
  return value;
}

void add_initializer(GraphDef& graph, const std::string& name, const TensorDef& tensor) {
  if (!graph.initializers.emplace(name, tensor).second) fail("two initializers are named \"{}\"", name);
}

GraphDef take_graph(onnx::GraphProto& proto, const Folder& folder) {
  GraphDef graph;
  for (auto& tensor : *proto.mutable_initializer()) add_initializer(graph, tensor.name(), take_tensor(tensor, folder));
  for (auto& tensor : *proto.mutable_sparse_initializer()) {
    add_initializer(graph, tensor.values().name(), take_tensor(tensor, folder));
  }
  for (const auto& input : proto.input()) graph.inputs.push_back(value_of(input));
  for (const auto& output : proto.output()) graph.outputs.push_back(value_of(output));
  for (auto& node : *proto.mutable_node()) graph.nodes.push_back(take_node(node, folder));
  return graph;
}

void expect_intact(bool is_intact) {
  if (!is_intact) fail("it starts like an ONNX model, but is cut short or damaged");
}

// Parses all of a message but one of its fields, whose values stay where they are.
std::vector<std::string_view> parse_without(int field, std::string_view bytes, google::protobuf::MessageLite& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string_view> values;
  std::string rest;
  while (stream.CurrentPosition() < std::ssize(bytes)) {
    const int start = stream.CurrentPosition();
    const uint32_t tag = stream.ReadTag();
    if (int size = 0; tag == Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      expect_intact(stream.ReadVarintSizeAsInt(&size) && stream.Skip(size));
      values.push_back(bytes.substr(stream.CurrentPosition() - size, size));
    } else {
      expect_intact(Wire::SkipField(&stream, tag));
      rest += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  expect_intact(message.ParseFromString(rest));
  return values;
}

// The weights stay in `file`, where protobuf would copy each into a string.
GraphDef parse_main_graph(std::string_view bytes, const MappedFile& file, const Folder& folder) {
  onnx::GraphProto proto;
  const std::vector<std::string_view> initializers =
      parse_without(onnx::GraphProto::kInitializerFieldNumber, bytes, proto);
  GraphDef graph = take_graph(proto, folder);
  const auto mapping = std::make_shared<const MappedFile>(file);
  for (const std::string_view initializer : initializers) {
    onnx::TensorProto tensor;
    const std::vector<std::string_view> raw =
        parse_without(onnx::TensorProto::kRawDataFieldNumber, initializer, tensor);
    TensorRecord record = take_record(tensor, folder);
    if (!raw.empty() && !raw.back().empty()) {
      record.bytes = raw.back();
      record.owner = mapping;
    }
    add_initializer(graph, tensor.name(), lazy_tensor(std::move(record)));
  }
  return graph;
}

template <class Proto>
Opsets opsets_of(const Proto& proto) {
  Opsets opsets;
  for (const auto& opset : proto.opset_import()) opsets[plain_domain(opset.domain())] = opset.version();
  return opsets;
}

FunctionDef take_function(onnx::FunctionProto& proto, const Folder& folder) {
  FunctionDef function{.opsets = opsets_of(proto)};
  for (const std::string& name : proto.input()) function.body.inputs.push_back({.name = name});
  for (const std::string& name : proto.output()) function.body.outputs.push_back({.name = name});
  for (auto& node : *proto.mutable_node()) function.body.nodes.push_back(take_node(node, folder));
  for (auto& attribute : *proto.mutable_attribute_proto())
    function.attributes.push_back(take_attribute(attribute, folder));
  for (const std::string& name : proto.attribute()) function.attributes.push_back({.name = name});
  return function;
}

}  // namespace

ModelDef parse_model(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.size() > std::numeric_limits<int>::max())
    fail("an ONNX file cannot be over 2 GB; its weights must be external");
  onnx::ModelProto proto;
  const std::vector<std::string_view> graphs = parse_without(onnx::ModelProto::kGraphFieldNumber, bytes, proto);
  expect_intact(graphs.size() == 1);
  const auto data = std::make_shared<DataFolder>(file.path());
  ModelDef model{.graph = parse_main_graph(graphs[0], file, data), .opsets = opsets_of(proto)};
  for (auto& function : *proto.mutable_functions()) {
    const NodeDef call{
        .domain = plain_domain(function.domain()), .op_type = function.name(), .overload = function.overload()};
    if (!model.functions.emplace(call.function_key(), take_function(function, data)).second) {
      fail("two functions are named \"{}\"", call.function_key());
    }
  }
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace weft::onnx_import
