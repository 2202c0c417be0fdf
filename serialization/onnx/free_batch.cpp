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

// How many elements the axes before that of the batch have.
Dim count_before(const Dims& dims, const Dim& batch) {
  const auto holder = std::ranges::find_if(dims, [&](const Dim& dim) { return has_batch({dim}, batch); });
  return element_count(Dims(dims.begin(), holder));
}

// On its axis, each sample's elements are taken to be adjacent. Only these operators can lay them out otherwise.
bool interleaves_samples(Call& call, const Variable& y, const Dim& batch) {
  if (call.op_type() != "Tile" && call.op_type() != "Reshape" && call.op_type() != "Flatten") return false;
  const Variable x = call.input(0);
  if (call.op_type() == "Tile") {
    const auto stays = [&](const Dim& before, const Dim& after) {
      return before == after || !has_batch({before}, batch);
    };
    return !std::ranges::equal(x.dims(), y.dims(), stays);
  }
  return has_batch(x.dims(), batch) && count_before(x.dims(), batch) != count_before(y.dims(), batch);
}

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
  if (node.is(op::scatter_add)) return has_batch({node.types[0].dims[1]}, batch);
  if (node.is(op::conv) || node.is(op::conv_data_gradient) || node.is(op::pool)) {
    return has_batch(dims_between(node.inputs[0].dims(), 1, node.inputs[0].rank()), batch);
  }
  const std::optional<int64_t> axis = working_axis(node);
  return axis && is_batch(*axis);
}

// These read only the type of an input, or treat the batch as such, whatever they are made of.
bool knows_batch(std::string_view op_type) {
  for (const std::string_view name : {"Shape", "Size", "CastLike", "BatchNormalization", "RNN", "GRU", "LSTM"}) {
    if (op_type == name) return true;
  }
  return false;
}

}  // namespace

std::optional<Dim> batch_in(const Dims& dims, const Dims& freed) {
  const auto found = std::ranges::find_if(freed, [&](const Dim& batch) { return has_batch(dims, batch); });
  return found == freed.end() ? std::nullopt : std::optional(*found);
}

Dims with_batch(const Variable& x, Dims dims, const Dims& freed) {
  const std::optional<Dim> batch = batch_in(x.dims(), freed);
  if (!batch || has_batch(dims, *batch)) return dims;
  if (const auto left = std::ranges::find(dims, Dim(-1)); left != dims.end()) {
    *left = 1;
    *left = size_left(for_one_sample(x.dims(), *batch), dims);
  }
  // The samples stay apart only if as many elements come before them as did.
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (element_count(dims_between(dims, 0, axis)) != count_before(x.dims(), *batch)) continue;
    dims[axis] = dims[axis] * *batch;
    return dims;
  }
  fail("it reshapes {} to {}, which has no place for the batch, so its size cannot be freed from 1", x.type(), dims);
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
      if (has_each_once && !interleaves_samples(call, result, batch) &&
          std::ranges::none_of(nodes_since({result}, newest + 1), mixes)) {
        continue;
      }
      fail("it works across the samples of the batch, so its size cannot be freed from 1");
    }
  }
}

}  // namespace weft::onnx_import
