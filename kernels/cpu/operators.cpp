#include "weft/kernels/cpu/operators.h"

#include "weft/graph/primitives.h"

namespace weft::cpu {
namespace {

const Op& define_lowered(std::string_view name) {
  return define({.name = name,
                 .infer = [](const Node& node) { return Types{{node.inputs[0].dtype(), node.attributes.dims()}}; }});
}

}  // namespace

const Op& pack_matrix = define_lowered("cpu.pack_matrix");
const Op& pack_onednn_weight = define_lowered("cpu.pack_onednn_weight");
const Op& product = define_lowered("cpu.product");
const Op& direct_conv = define_lowered("cpu.direct_conv");
const Op& onednn_conv = define_lowered("cpu.onednn_conv");

EpilogueInputs::EpilogueInputs(const Node& node) : relu(node.attributes.has("relu")) {
  if (node.attributes.has("bias")) bias = 2;
  if (node.attributes.has("addend")) addend = node.inputs.size() - 1;
}

std::string EpilogueInputs::names() const {
  return std::string(bias ? " + bias" : "") + (addend ? " + addend" : "") + (relu ? " + relu" : "");
}

Attributes conv_attributes(const Node& node) {
  const bool is_transposed = node.is(op::conv_data_gradient);
  const Dims& weight = node.inputs[1].dims();
  Dims work = is_transposed ? node.inputs[0].dims() : node.types[0].dims;
  work.insert(work.end(), weight.begin() + 1, weight.end());
  Attributes attributes = node.attributes;
  return attributes.set("dims", node.types[0].dims)
      .set("transposed", int64_t{is_transposed})
      .set("multiply_adds", work);
}

}  // namespace weft::cpu
