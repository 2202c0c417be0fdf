#include "weft/serialization/onnx/export/emitter.h"

#include <algorithm>
#include <limits>

#include "weft/graph/control_primitives.h"
#include "weft/graph/primitives.h"
#include "weft/graph/slot.h"
#include "weft/graph/symbol.h"
#include "weft/serialization/onnx/export/translations.h"
#include "weft/tensor/text.h"

namespace weft::onnx_export {
namespace {

bool is_known(const Dim& dim) { return dim.known().has_value(); }

bool is_free(const Symbol& symbol) { return symbol.kind == Symbol::Kind::named || symbol.kind == Symbol::Kind::tokens; }

bool is_never_negative(const Dim& dim) {
  return std::ranges::all_of(dim.polynomial().terms, [](const Term& term) {
    const auto is_size = [](const auto& factor) { return std::ranges::all_of(factor->operands, is_never_negative); };
    return term.coefficient > 0 && std::ranges::all_of(term.factors, is_size);
  });
}

// A body's symbols need no names in the file.
Type with_open_sizes(Type type) {
  for (Dim& dim : type.dims) dim = is_known(dim) ? dim : Dim::open();
  return type;
}

}  // namespace

void Emitter::bind(const Variable& x, ValueId value) {
  values_.emplace(x, value);
  if (!x.node().is(verbatim) && x.kind() == Variable::Kind::output) return;
  for (int64_t axis = 0; axis < std::ssize(x.dims()); ++axis) {
    const auto symbol = is_known(x.dim(axis)) ? nullptr : as_symbol(x.dim(axis));
    if (!symbol || !is_free(*symbol) || symbols_.contains(symbol->name)) continue;
    symbols_[symbol->name] = builder_.add("Shape", {value}, {{"start", axis}, {"end", axis + 1}});
  }
}

ValueIds Emitter::emit(const Variables& roots) {
  const auto values_of = [&](const Variables& variables) {
    ValueIds values;
    for (const Variable& variable : variables) values.push_back(values_.at(variable));
    return values;
  };
  for (const auto& node : sorted_nodes(roots)) {
    if (values_.contains(Variable(node))) continue;
    const ValueIds outputs = emit(*node, values_of(node->inputs));
    for (size_t i = 0; i < outputs.size(); ++i) bind(Variable(node, i), outputs[i]);
  }
  return values_of(roots);
}

ValueIds Emitter::emit(const Node& node, ValueIds inputs) {
  const Type& type = node.types[0];
  if (node.is(verbatim)) return emit_verbatim(node, std::move(inputs));
  if (node.slot) return {builder_.initializer(node.slot->read(), node.name)};
  if (node.op->scalar == ScalarOp::cast) return {builder_.add("Cast", inputs, {{"to", type.dtype}})};
  if (node.is(op::reshape)) return {reshaped(inputs[0], type.dims)};
  if (node.is(op::broadcast)) return {expanded(inputs[0], type)};
  if (node.is(op::slice)) return {sliced(inputs[0], node)};
  if (node.is(op::concat)) return {concatenated(inputs, node)};
  if (node.is(op::transpose)) {
    return {builder_.add("Transpose", inputs, {{"perm", node.attributes.integers("permutation")}})};
  }
  if (node.is(op::size)) return {reshaped(size_of(element_count(node.attributes.dims())), {})};
  if (node.is(op::range)) {
    symbols_[to_string(node.attributes.dims()[0])] = builder_.add("Gather", {inputs[0], builder_.integers({-1})});
    return {builder_.integers({})};
  }
  if (node.is(op::cond)) return emit_cond(node, inputs);
  if (node.is(op::while_loop)) return emit_while_loop(node, inputs);
  if (node.is(op::input) || node.is(op::placeholder)) {
    fail("{} is needed, but is not an input of the Function", describe(node));
  }
  unsupported_.add(std::string(node.op->name), describe(node));
  return ValueIds(node.types.size());
}

ValueIds Emitter::emit_verbatim(const Node& node, ValueIds inputs) {
  OnnxNode result = {.op_type = node.attributes.text("#type"), .attributes = onnx_attributes(node)};
  if (node.attributes.has("#body")) {
    const auto first_captured = inputs.end() - node.attributes.integer("#captured");
    result.bodies.push_back(emit_body("body", node.attributes.function("#body"), {first_captured, inputs.end()}));
    inputs.erase(first_captured, inputs.end());
  }
  for (const int64_t place : node.attributes.integers("#absent")) inputs.insert(inputs.begin() + place, 0);
  result.inputs = std::move(inputs);
  return builder_.add(std::move(result), node.types.size());
}

ValueIds Emitter::emit_cond(const Node& node, const ValueIds& inputs) {
  OnnxNode result = {.op_type = "If", .inputs = {inputs[0]}};
  const ValueIds operands(inputs.begin() + 1, inputs.end());
  result.bodies.push_back(emit_body("then_branch", node.attributes.function("then"), operands));
  result.bodies.push_back(emit_body("else_branch", node.attributes.function("otherwise"), operands));
  return builder_.add(std::move(result), node.types.size());
}

ValueIds Emitter::emit_while_loop(const Node& node, const ValueIds& inputs) {
  const auto first_captured = inputs.begin() + std::ssize(node.types);
  OnnxNode loop = {.op_type = "Loop", .inputs = {inputs.begin(), first_captured}};
  loop.inputs.insert(loop.inputs.begin(), 0);  // There is no limit on the rounds.
  OnnxGraph body = emit_body("body", node.attributes.function("body"), {first_captured, inputs.end()});
  body.inputs.insert(body.inputs.begin(), {{builder_.value(), {i64, {}}}, {builder_.value(), {boolean, {}}}});
  loop.bodies.push_back(std::move(body));
  ValueIds results = builder_.add(std::move(loop), node.types.size() - 1);
  results.insert(results.begin(), builder_.initializer(Tensor::scalar(false)));
  return results;
}

OnnxGraph Emitter::emit_body(std::string name, const Function& body, const ValueIds& captured) {
  OnnxGraph graph = {.name = std::move(name)};
  Emitter inner(builder_, unsupported_);
  inner.symbols_ = symbols_;
  builder_.open();
  const size_t own = body.inputs().size() - captured.size();
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const Variable& input = body.inputs()[i];
    if (i < own) graph.inputs.push_back({builder_.value(), with_open_sizes(input.type())});
    inner.bind(input, i < own ? graph.inputs.back().value : captured[i - own]);
  }
  const ValueIds results = inner.emit(lowered({body.inputs(), body.outputs(), {}}).outputs);
  for (const Variable& output : body.outputs())
    graph.outputs.push_back({builder_.value(), with_open_sizes(output.type())});
  return builder_.close(std::move(graph), results);
}

ValueId Emitter::reshaped(ValueId x, const Dims& dims) {
  Dims sizes = dims;
  const bool has_zero = std::ranges::count(sizes, Dim(0)) != 0;
  if (!has_zero && std::ranges::count_if(sizes, std::not_fn(is_known)) == 1) {
    *std::ranges::find_if_not(sizes, is_known) = -1;
  }
  // Without this, a size of 0 stands for that of the input.
  const bool may_be_zero = has_zero || !std::ranges::all_of(sizes, is_known);
  return builder_.add("Reshape", {x, sizes_of(sizes)},
                      may_be_zero ? Attributes{{"allowzero", int64_t{1}}} : Attributes());
}

ValueId Emitter::expanded(ValueId x, const Type& type) {
  // ONNX Runtime's optimizer drops an Expand from 1 to 0.
  if (element_count(type.dims) == 0) return reshaped(builder_.initializer(Tensor::empty(type.dtype, {0})), type.dims);
  if (type.dtype != bf16) return builder_.add("Expand", {x, sizes_of(type.dims)});
  // ONNX Runtime expands every dtype but this.
  return builder_.add("Cast", {expanded(builder_.add("Cast", {x}, {{"to", f32}}), {f32, type.dims})}, {{"to", bf16}});
}

// ONNX counts negative positions from the end, so a range that falls to -1 is cut rising, and then reversed.
ValueId Emitter::sliced(ValueId x, const Node& slice) {
  Dims starts;
  Dims ends;
  Integers axes;
  Integers steps;
  Integers reversed;
  const Dims& counts = slice.types[0].dims;
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    const int64_t step = slice.attributes.integers("steps")[axis];
    const Dim& first = slice.attributes.dims("starts")[axis];
    const Dim lowest = step > 0 ? first : first + (counts[axis] - 1) * step;
    if (step < 0) reversed.push_back(axis);
    if (lowest == 0 && counts[axis] == slice.inputs[0].dim(axis)) continue;
    axes.push_back(axis);
    steps.push_back(std::abs(step));
    starts.push_back(lowest);
    ends.push_back(lowest + counts[axis] * steps.back());
  }
  if (!axes.empty() && !slice.attributes.has("whole_for")) {
    x = builder_.add("Slice", {x, sizes_of(starts), sizes_of(ends), builder_.integers(axes), builder_.integers(steps)});
  }
  if (reversed.empty()) return x;
  const ValueId back = builder_.integers(Integers(reversed.size(), -1));
  const ValueId front = builder_.integers(Integers(reversed.size(), std::numeric_limits<int64_t>::min()));
  return builder_.add("Slice", {x, back, front, builder_.integers(reversed), back});
}

ValueId Emitter::concatenated(const ValueIds& parts, const Node& concat) {
  const int64_t axis = concat.attributes.integer("axis");
  ValueIds filled;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (concat.inputs[i].dim(axis) != 0) filled.push_back(parts[i]);
  }
  if (filled.size() > 1) return builder_.add("Concat", filled, {{"axis", axis}});
  return filled.empty() ? parts[0] : filled[0];
}

ValueId Emitter::size_of(const Dim& dim) {
  const auto size_of_symbol = [&](const Symbol& symbol) {
    if (symbol.operands.empty()) {
      if (!symbols_.contains(symbol.name)) fail("no input gives a value to the size {}", symbol.name);
      return symbols_.at(symbol.name);
    }
    ValueId a = size_of(symbol.operands[0]);
    const ValueId b = size_of(symbol.operands[1]);
    if (symbol.kind == Symbol::Kind::maximum) return builder_.add("Max", {a, b});
    // Div truncates, while a size rounds down.
    if (!std::ranges::all_of(symbol.operands, is_never_negative))
      a = builder_.add("Sub", {a, builder_.add("Mod", {a, b})});
    return builder_.add("Div", {a, b});
  };
  ValueId sum = 0;
  for (const Term& term : dim.polynomial().terms) {
    ValueId product = term.coefficient == 1 && !term.factors.empty() ? 0 : builder_.integers({term.coefficient});
    for (const auto& factor : term.factors) {
      const ValueId size = size_of_symbol(*factor);
      product = product == 0 ? size : builder_.add("Mul", {product, size});
    }
    sum = sum == 0 ? product : builder_.add("Add", {sum, product});
  }
  return sum == 0 ? builder_.integers({0}) : sum;
}

ValueId Emitter::sizes_of(const Dims& dims) {
  if (std::ranges::all_of(dims, is_known)) return builder_.integers(Bindings().evaluate(dims));
  ValueIds sizes;
  for (const Dim& dim : dims) sizes.push_back(size_of(dim));
  return sizes.size() == 1 ? sizes[0] : builder_.add("Concat", sizes, {{"axis", int64_t{0}}});
}

}  // namespace weft::onnx_export
