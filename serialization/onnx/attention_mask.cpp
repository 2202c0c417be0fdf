#include "weft/serialization/onnx/attention_mask.h"

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/onnx/idioms.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

// Bounds the recursion, and the work.
constexpr int max_visits = 200;

Halves of_numbers(double lower, double upper, DType dtype) {
  const Variable first = scalar(lower, dtype);
  return {first, lower == upper ? first : scalar(upper, dtype)};
}

Dims for_one_query(Dims dims) {
  if (dims.size() >= 2) dims[dims.size() - 2] = 1;
  return dims;
}

std::optional<Halves> of_tensor(const Tensor& mask) {
  const int64_t columns = mask.shape().back();
  const int64_t rows = mask.shape()[mask.rank() - 2];
  if (mask.size() == 0) return std::nullopt;
  const std::vector<double> values = mask.cast(f64).to_vector<double>();
  for (int64_t i = 0; i < mask.size(); ++i) {
    if (values[i] != values[i % columns <= i / columns % rows ? 0 : 1]) return std::nullopt;
  }
  return of_numbers(values[0], values[columns > 1 ? 1 : 0], mask.dtype());
}

// The number of a query or of a key, plus a constant.
struct Position {
  bool is_query = false;
  double offset = 0;
};

std::optional<Position> position_in(const Variable& operand) {
  const bool is_query = operand.rank() >= 2 && operand.dim(-1) == 1;
  if (operand.rank() == 0 || element_count(operand.dims()) != operand.dim(is_query ? -2 : -1)) return std::nullopt;
  double offset = 0;
  for (Variable x = unnamed(operand); !x.node().is(op::iota); x = unnamed(x.node().inputs[0])) {
    const Node& node = x.node();
    const std::optional<double> added = node.op->scalar == ScalarOp::add ? number_of(node.inputs[1]) : std::nullopt;
    if (!added && !node.is(op::reshape) && !node.is(op::broadcast)) return std::nullopt;
    if (element_count(node.inputs[0].dims()) != element_count(x.dims())) return std::nullopt;
    offset += added.value_or(0);
  }
  return Position{is_query, offset};
}

std::optional<Halves> of_comparison(const Node& node) {
  if (node.op->scalar != ScalarOp::less && node.op->scalar != ScalarOp::less_equal) return std::nullopt;
  const std::optional<Position> left = position_in(node.inputs[0]);
  const std::optional<Position> right = position_in(node.inputs[1]);
  if (!right) return std::nullopt;
  // It says: the left position + gap <= the right position.
  const double gap = (node.op->scalar == ScalarOp::less ? 1 : 0) - right->offset;
  if (const auto number = number_of(node.inputs[0]); number && *number + gap <= 0) return of_numbers(1, 1, boolean);
  if (!left || left->is_query == right->is_query || left->offset + gap != (left->is_query ? 1 : 0)) return std::nullopt;
  return left->is_query ? of_numbers(0, 1, boolean) : of_numbers(1, 0, boolean);
}

class Splitter {
 public:
  explicit Splitter(Sizes& sizes) : sizes_(sizes) {}

  std::optional<Halves> split(const Variable& mask) {
    if (const auto number = number_of(mask)) return of_numbers(*number, *number, mask.dtype());
    if (mask.dims() == for_one_query(mask.dims())) return Halves{mask, mask};
    if (++visits_ > max_visits) return std::nullopt;
    const std::shared_ptr<const Node> node = unnamed(mask).shared_node();
    if (const std::optional<Tensor> value = sizes_.known(mask)) {
      if (auto halves = of_tensor(*value)) return halves;
    }
    if (auto halves = of_comparison(*node)) return halves;
    if (node->op->scalar) return through_elementwise(node);
    return is_view(*node) ? through_view(*node) : std::nullopt;
  }

 private:
  // A known condition may leave nothing that varies, which is what shows a half to be hidden.
  Variable computed(const std::shared_ptr<const Node>& node, const Variables& operands) {
    const std::optional<double> first = number_of(operands[0]);
    if (node->op->scalar == ScalarOp::select && first) return operands[*first != 0 ? 1 : 2];
    if (node->op->scalar == ScalarOp::logical_and && (first == 0 || number_of(operands[1]) == 0))
      return scalar(0, boolean);
    return sizes_.settled(rebuild(node, operands)[0]);
  }

  std::optional<Halves> through_elementwise(const std::shared_ptr<const Node>& node) {
    Variables lower;
    Variables upper;
    for (const Variable& input : node->inputs) {
      const std::optional<Halves> halves = split(input);
      if (!halves) return std::nullopt;
      lower.push_back(halves->lower);
      upper.push_back(halves->upper);
    }
    const Variable first = computed(node, lower);
    return Halves{first, lower == upper ? first : computed(node, upper)};
  }

  // One that leaves each query and key where it was.
  std::optional<Halves> through_view(const Node& view) {
    const Variable& x = view.inputs[0];
    const Dims& dims = view.types[0].dims;
    if (view.is(op::broadcast)) return split(x);
    if (view.is(op::transpose) || x.rank() < 2) return std::nullopt;
    for (const size_t back : {1, 2}) {
      const size_t axis = dims.size() - back;
      const bool stays = view.is(op::reshape) ? dims[axis] == x.dims()[x.rank() - back]
                                              : view.attributes.dims("starts")[axis] == 0 && dims[axis] != 1 &&
                                                    view.attributes.integers("steps")[axis] == 1;
      if (!stays) return std::nullopt;
    }
    const std::optional<Halves> halves = split(x);
    if (!halves) return std::nullopt;
    const auto viewed = [&](const Variable& half) {
      if (number_of(half)) return half;
      return apply(*view.op, {broadcast(half, for_one_query(x.dims()))},
                   Attributes(view.attributes).set("dims", for_one_query(dims)));
    };
    const Variable first = viewed(halves->lower);
    return Halves{first, halves->lower == halves->upper ? first : viewed(halves->upper)};
  }

  Sizes& sizes_;
  int visits_ = 0;
};

}  // namespace

std::optional<Halves> halves_of(const Variable& mask, Sizes& sizes) { return Splitter(sizes).split(mask); }

}  // namespace weft::onnx_import
