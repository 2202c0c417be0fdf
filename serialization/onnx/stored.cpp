#include "weft/serialization/onnx/stored.h"

#include <algorithm>

#include "weft/serialization/lowering/matching.h"
#include "weft/serialization/lowering/weights.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

// What exporters add to the scores that attention must not see is this or less.
constexpr float masking_score = -1e4F;

bool is_recurrent(std::string_view op_type) { return is_among(op_type, {"RNN", "GRU", "LSTM"}); }

bool takes_weight(std::string_view op_type, size_t index) {
  if (is_recurrent(op_type)) return (index >= 1 && index <= 3) || index == 7;
  return index >= 1 && (op_type.ends_with("Normalization") ||
                        is_among(op_type, {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"}));
}

bool takes_setting(std::string_view op_type, size_t index) {
  const bool is_quantized = op_type.find("Linear") != std::string_view::npos;
  return index >= 1 && (is_quantized || is_recurrent(op_type) || is_among(op_type, {"Resize", "Upsample", "OneHot"}));
}

template <class Predicate>
bool has_element(const Tensor& value, const Predicate& predicate) {
  const Tensor floats = value.dtype() == f32 ? value : value.cast(f32);
  const auto* first = floats.data<const float>();
  return std::any_of(first, first + floats.size(), predicate);
}

bool is_all(const Tensor& value, float number) {
  return !has_element(value, [&](float element) { return element != number; });
}

bool is_neutral(const Tensor& value) { return is_all(value, 0) || is_all(value, 1); }

bool is_mask(const Tensor& value, std::string_view op_type) {
  if (value.rank() < 2 || !is_among(op_type, {"Add", "Where", "Slice", "Expand", "Attention"})) return false;
  // A mask that hides nothing is told from a new model's zero weights by its shape.
  const Shape& shape = value.shape();
  if (shape.size() == 4 && shape[1] == 1 && shape[2] == shape[3] && is_all(value, 0)) return true;
  return has_element(value, [](float element) { return element <= masking_score; });
}

// What PyTorch's exporters make up for an operand that a layer lacks, such as a scale.
bool may_be_filler(const Stored& stored) { return !stored.is_initializer || stored.name.starts_with("val_"); }
bool is_filler(const Stored& stored, const Tensor& value) { return may_be_filler(stored) && is_neutral(value); }

bool is_weight(const Stored& stored, const Tensor& value, std::string_view op_type, size_t index) {
  if (!is_floating(value.dtype()) || value.rank() == 0 || value.size() == 0 || is_filler(stored, value)) return false;
  if (takes_weight(op_type, index)) return true;
  if (!stored.is_initializer || takes_setting(op_type, index)) return false;
  // One element is mostly an epsilon or a scale, but a layer with one output has a bias of one element.
  if (value.size() == 1) return stored.name.ends_with("bias") || stored.name.ends_with("weight");
  return !is_mask(value, op_type);
}

}  // namespace

std::shared_ptr<Stored> Leaves::initializer(const std::string& name, const TensorDef& tensor) {
  std::shared_ptr<Stored>& stored = initializers_[tensor];
  if (!stored) stored = std::make_shared<Stored>(name, tensor);
  return stored;
}

Variable Leaves::read(Stored& stored, std::string_view op_type, size_t index) {
  if (stored.leaf) return stored.leaf;
  if (stored.tensor->as_parameter && takes_weight(op_type, index) && !may_be_filler(stored)) {
    return stored.leaf = stored.tensor->as_parameter(unused_name(stored.name));
  }
  const Tensor value = (*stored.tensor)();
  return stored.leaf = is_weight(stored, value, op_type, index)
                           ? lowering::stored_weight(unused_name(stored.name), value)
                           : constant(value, stored.name);
}

Variable Leaves::state(Stored& stored, std::span<const std::string> weights) {
  const Tensor value = (*stored.tensor)();
  std::vector<std::string> layer;
  if (is_neutral(value)) layer.assign(weights.begin(), weights.end());
  const bool is_merged = std::set(layer.begin(), layer.end()).size() < layer.size();
  Variable& state = stored.states[layer];
  if (!state || is_merged) state = lowering::stored_weight(unused_name(stored.name), value, false);
  return state;
}

std::string Leaves::unused_name(const std::string& name) {
  std::string result = name;
  // The count makes a clash unlikely however many share the name.
  while (!parameter_names_.insert(result).second) result += text(":{}", parameter_names_.size());
  return result;
}

}  // namespace weft::onnx_import
