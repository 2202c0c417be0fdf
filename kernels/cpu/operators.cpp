#include "weft/kernels/cpu/operators.h"

namespace weft::cpu {
namespace {

DType sum_type(DType factor) { return factor == i16 ? i32 : arithmetic_type(factor); }

const Op& define_lowered(std::string_view name) {
  return define({.name = name, .infer = [](const Node& node) {
                   return Types{{sum_type(node.inputs[0].dtype()), node.attributes.dims()}};
                 }});
}

}  // namespace

const Op& pack_matrix = define_lowered("cpu.pack_matrix");
const Op& pack_conv_weight = define_lowered("cpu.pack_conv_weight");
const Op& pack_onednn_weight = define_lowered("cpu.pack_onednn_weight");
const Op& product = define_lowered("cpu.product");
const Op& direct_conv = define_lowered("cpu.direct_conv");
const Op& winograd_conv = define_lowered("cpu.winograd_conv");
const Op& depthwise_conv = define_lowered("cpu.depthwise_conv");
const Op& expanding_conv = define_lowered("cpu.expanding_conv");
const Op& onednn_conv = define_lowered("cpu.onednn_conv");
const Op& paired_weight_gradient = define_lowered("cpu.paired_weight_gradient");
const Op& joined_attention_gradient = define_lowered("cpu.joined_attention_gradient");

Layout in_steps(Layout x) {
  if (size_of(x.dtype) == 2) x.shape.back() /= 2;
  return {sum_type(x.dtype), x.shape, dense_strides(x.shape)};
}

EpilogueInputs::EpilogueInputs(const Node& node) : relu(node.attributes.has("relu")) {
  if (relu) ceiling = node.attributes.real("relu");
  if (node.attributes.has("bias")) bias = node.attributes.integer("bias");
  if (node.attributes.has("addend")) addend = node.attributes.integer("addend");
}

std::string EpilogueInputs::names() const {
  return std::string(bias ? " + bias" : "") + (addend ? " + addend" : "") + (relu ? " + relu" : "");
}

}  // namespace weft::cpu
