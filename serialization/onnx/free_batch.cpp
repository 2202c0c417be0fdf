#include "weft/serialization/onnx/free_batch.h"

#include <algorithm>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/onnx/scope.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

Dims for_one_sample(const Dims& dims, const Dim& batch) {
  Bindings one;
  one.set(to_string(batch), 1);
  return one.substitute(dims);
}

bool has_batch(const Dims& dims, const Dim& batch) { return for_one_sample(dims, batch) != dims; }

// The axis along which `node` combines elements and keeps their count, if there is one.
std::optional<int64_t> working_axis(const Node& node) {
  if (node.is(op::softmax) || node.is(op::log_softmax) || node.is(op::layer_norm)) return -1;
  if (node.is(op::cumsum) || node.is(op::argsort) || node.is(op::gather)) return 1;
  if (node.is(op::concat) || node.is(op::split)) return node.attributes.integer("axis");
  return std::nullopt;
}

bool mixes_samples(const Node& node, const Dim& batch) {
  const auto is_batch = [&](int64_t axis) { return has_batch({node.inputs[0].dim(axis)}, batch); };
  if (node.is(op::reduce)) return std::ranges::any_of(node.attributes.integers("axes"), is_batch);
  if (node.is(op::slice)) return has_batch(node.attributes.dims("starts"), batch);
  const std::optional<int64_t> axis = working_axis(node);
  return axis && is_batch(*axis);
}

// These treat the batch as such, whatever they are made of.
bool knows_batch(std::string_view op_type) {
  for (const std::string_view name : {"Shape", "Size", "BatchNormalization", "RNN", "GRU", "LSTM", "GatherND"}) {
    if (op_type == name) return true;
  }
  return false;
}

}  // namespace

Dims with_batch(const Variable& x, const Dims& dims, const Dims& freed) {
  for (const Dim& batch : freed) {
    const auto holder = std::ranges::find_if(x.dims(), [&](const Dim& dim) { return has_batch({dim}, batch); });
    if (holder == x.dims().end() || has_batch(dims, batch)) continue;
    Dims result = dims;
    if (const auto left = std::ranges::find(result, Dim(-1)); left != result.end()) {
      *left = 1;
      *left = size_left(for_one_sample(x.dims(), batch), result);
    }
    // The samples stay apart only if as many elements come before them as did.
    const Dim before = element_count(Dims(x.dims().begin(), holder));
    Dim count = 1;
    for (Dim& dim : result) {
      if (count == before) {
        dim = dim * batch;
        return result;
      }
      count = count * dim;
    }
    fail("it reshapes {} to {}, which has no place for the batch, so its size cannot be freed from 1", x.type(), dims);
  }
  return dims;
}

void expect_samples_apart(Call& call, const Variables& results) {
  if (knows_batch(call.op_type())) return;
  Variables inputs;
  uint64_t newest = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const auto* input = call.has_input(i) ? std::get_if<Variable>(&call.scope().find(call.node().inputs[i])) : nullptr;
    if (input == nullptr) continue;
    inputs.push_back(*input);
    newest = std::max(newest, input->node().id);
  }
  for (const Dim& batch : call.scope().import().freed) {
    if (std::ranges::none_of(inputs, [&](const Variable& x) { return has_batch(x.dims(), batch); })) continue;
    for (const Variable& result : results) {
      if (!result) continue;
      const bool has_each_once =
          element_count(result.dims()) == element_count(for_one_sample(result.dims(), batch)) * batch;
      const auto mixes = [&](const auto& node) { return mixes_samples(*node, batch); };
      if (has_each_once && std::ranges::none_of(nodes_since({result}, newest + 1), mixes)) continue;
      fail("it works across the samples of the batch, so its size cannot be freed from 1");
    }
  }
}

}  // namespace weft::onnx_import
