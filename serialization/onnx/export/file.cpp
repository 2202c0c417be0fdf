// The only part of exporting that sees ONNX's messages.

#include <onnx/onnx_pb.h>

#include <limits>
#include <optional>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/atomic_file.h"
#include "weft/serialization/file_errors.h"
#include "weft/serialization/onnx/definitions.h"
#include "weft/serialization/onnx/export/emitter.h"
#include "weft/serialization/onnx/export/format.h"

namespace weft {
namespace {

using namespace onnx_export;
using onnx::AttributeProto;
using onnx_import::element_type_of;

// The first opset with LayerNormalization and all of ScatterElements, and the IR version that came with it.
constexpr int64_t opset = 18;
constexpr int64_t ir_version = 8;

constexpr size_t most_message_bytes = std::numeric_limits<int32_t>::max();
// Runtimes read shapes and axes before they open any other file.
constexpr size_t least_external_bytes = 1024;
// A page, so that each tensor can be mapped.
constexpr size_t external_alignment = 4096;
// For the tags and sizes that a tensor's bytes add around themselves.
constexpr size_t framing_bytes = 16;

void write_attribute(const Attributes::Entry& entry, AttributeProto& proto) {
  proto.set_name(entry.name);
  if (const auto* list = std::get_if<Integers>(&entry.value)) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(list->begin(), list->end());
  } else if (const auto* real = std::get_if<double>(&entry.value)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* word = std::get_if<std::string>(&entry.value)) {
    const bool is_list = entry.name == "activations";
    proto.set_type(is_list ? AttributeProto::STRINGS : AttributeProto::STRING);
    *(is_list ? proto.add_strings() : proto.mutable_s()) = *word;
  } else {
    const auto* dtype = std::get_if<DType>(&entry.value);
    proto.set_type(AttributeProto::INT);
    proto.set_i(dtype != nullptr ? element_type_of(*dtype) : std::get<int64_t>(entry.value));
  }
}

void write_port(const Port& port, const OnnxModel& model, onnx::ValueInfoProto& proto) {
  proto.set_name(model.names[port.value]);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type_of(port.type.dtype));
  auto& shape = *type.mutable_shape();
  for (const Dim& dim : port.type.dims) {
    auto& size = *shape.add_dim();
    if (dim.known()) size.set_dim_value(dim.value());
    if (!dim.known() && !dim.is_open()) size.set_dim_param(to_string(dim));
  }
}

void write_graph(const OnnxGraph& graph, const OnnxModel& model, onnx::GraphProto& proto) {
  proto.set_name(graph.name);
  for (const Port& port : graph.inputs) write_port(port, model, *proto.add_input());
  for (const Port& port : graph.outputs) write_port(port, model, *proto.add_output());
  for (const OnnxNode& node : graph.nodes) {
    onnx::NodeProto& written = *proto.add_node();
    written.set_op_type(node.op_type);
    written.set_name(model.names[node.outputs[0]]);
    for (const ValueId input : node.inputs) written.add_input(model.names[input]);
    for (const ValueId output : node.outputs) written.add_output(model.names[output]);
    for (const auto& entry : node.attributes.entries()) write_attribute(entry, *written.add_attribute());
    for (const OnnxGraph& body : node.bodies) {
      AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(body.name);
      attribute.set_type(AttributeProto::GRAPH);
      write_graph(body, model, *attribute.mutable_g());
    }
  }
}

void set_entry(onnx::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

// All but the elements of the tensors.
onnx::ModelProto outline_of(const OnnxModel& model, const Metadata& metadata) {
  onnx::ModelProto proto;
  proto.set_ir_version(ir_version);
  proto.add_opset_import()->set_version(opset);
  proto.set_producer_name("Weft");
  write_graph(model.graph, model, *proto.mutable_graph());
  for (const auto& [value, tensor] : model.initializers) {
    onnx::TensorProto& initializer = *proto.mutable_graph()->add_initializer();
    initializer.set_name(model.names[value]);
    initializer.set_data_type(element_type_of(tensor.dtype()));
    initializer.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  for (const auto& [key, value] : metadata) set_entry(*proto.add_metadata_props(), key, value);
  return proto;
}

class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& path) : name_(path.filename().string()), file_(path) {}

  void add(std::string_view bytes, onnx::TensorProto& tensor) {
    const std::string gap(-size_ % external_alignment, '\0');
    file_.write(gap);
    file_.write(bytes);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    set_entry(*tensor.add_external_data(), "location", name_);
    set_entry(*tensor.add_external_data(), "offset", std::to_string(size_ + gap.size()));
    set_entry(*tensor.add_external_data(), "length", std::to_string(bytes.size()));
    size_ += gap.size() + bytes.size();
  }

  void commit() { file_.commit(); }

 private:
  std::string name_;
  AtomicFile file_;
  size_t size_ = 0;
};

}  // namespace

void write_onnx(const Model& model, const std::filesystem::path& path) {
  write_onnx_within(most_message_bytes, model, path);
}

void write_onnx_within(size_t most_bytes, const Model& model, const std::filesystem::path& path) {
  AtomicFile file(path);
  const OnnxModel exported = naming_file("write", path, [&] { return to_onnx(model.function); });
  onnx::ModelProto proto = outline_of(exported, model.metadata);
  size_t total = proto.ByteSizeLong();
  for (const auto& [value, tensor] : exported.initializers) total += tensor.byte_size() + framing_bytes;

  std::optional<ExternalData> external;
  if (total > most_bytes) external.emplace(path.string() + ".data");
  auto initializer = proto.mutable_graph()->mutable_initializer()->begin();
  for (const auto& [value, tensor] : exported.initializers) {
    const std::string_view bytes = bytes_of(tensor);
    if (external && bytes.size() >= least_external_bytes) {
      external->add(bytes, *initializer++);
    } else {
      initializer++->mutable_raw_data()->assign(bytes);
    }
  }
  if (proto.ByteSizeLong() > most_message_bytes) {
    fail("cannot write {}: its graph and metadata alone exceed ONNX's limit of 2 GB", path);
  }
  file.write(proto.SerializeAsString());
  if (external) external->commit();
  file.commit();
}

}  // namespace weft
