// Recognizes the standard cells by their arithmetic, whoever wrote them and in whatever order their weights lie.

#include <algorithm>
#include <array>

#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/decompose.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/passes/share_subexpressions.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/kernels/reference/reference.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

// Of sums and slices, between an activation and the products that feed it.
constexpr int max_depth = 8;

// `x * input_weight + state * state_weight + bias + rest`, where any term may be null. Only `state` and `rest` depend
// on the cell's states. The weights are [in, width], and the bias is [width].
struct Sum {
  Variable x, input_weight;
  Variable state, state_weight;
  Variable bias;
  Variable rest;
  Variable order;  // If not null, the rows of `x` are taken in this order.
};

std::optional<Sum> added(Sum a, const Sum& b) {
  if ((a.x && b.x) || (a.state && b.state) || (a.rest && b.rest)) return std::nullopt;
  if (b.bias) a.bias = a.bias ? a.bias + b.bias : b.bias;
  for (const auto term : {&Sum::x, &Sum::input_weight, &Sum::state, &Sum::state_weight, &Sum::rest, &Sum::order}) {
    if (b.*term) a.*term = b.*term;
  }
  return a;
}

// Where the matrix `x` starts in the input of its node, if it is a run of that input's columns.
std::optional<Dim> first_column(const Variable& x) {
  const Node& node = x.node();
  if (node.is(op::split) && node.attributes.integer("axis") == 1) {
    Dim start = 0;
    for (size_t i = 0; i < x.index(); ++i) start = start + node.types[i].dims[1];
    return start;
  }
  if (!node.is(op::slice) || node.attributes.integers("steps") != Integers{1, 1}) return std::nullopt;
  return node.inputs[0].dim(0) == x.dim(0) ? std::optional(node.attributes.dims("starts")[1]) : std::nullopt;
}

// The operands of a commutative operation, in both orders.
std::vector<std::array<Variable, 2>> both_ways(const Variable& x, ScalarOp op) {
  const Variables operands = operands_of(x, op);
  if (operands.empty()) return {};
  return {{operands[0], operands[1]}, {operands[1], operands[0]}};
}

// What `x` is multiplied by in `product`, or null.
Variable factor_of(const Variable& x, const Variable& product) {
  for (const auto& [a, b] : both_ways(product, ScalarOp::multiply)) {
    if (a == x) return b;
  }
  return {};
}

struct StandardCell {
  std::string_view op_type;
  std::vector<Sum> gates;      // In ONNX's order.
  std::vector<size_t> states;  // The places of h, and of any c, among the scan's states.
  Attributes attributes;
  Variable inner_bias;  // Of a GRU's candidate: the one that the reset gate scales.
};

// The step is written on all tokens, so that the products which left the loop are part of it again.
class Matcher {
 public:
  Matcher(Variables states, Variables next)
      : states_(std::move(states)),
        next_(std::move(next)),
        recurrent_(descendants(nodes_since(next_, states_[0].node().id), states_)) {}

  std::optional<StandardCell> match() const {
    if (states_.size() == 1) return operands_of(next_[0], ScalarOp::add).empty() ? rnn() : gru();
    if (states_.size() != 2) return std::nullopt;
    const auto cell = lstm(0, 1);
    return cell ? cell : lstm(1, 0);
  }

 private:
  bool is_recurrent(const Variable& x) const { return recurrent_.contains(&x.node()); }

  std::optional<Sum> sum_of(const Variable& x, const Dim& width, int depth = 0) const {
    const Node& node = x.node();
    if (depth > max_depth) return std::nullopt;
    if (node.is(op::broadcast)) return sum_of(node.inputs[0], width, depth + 1);
    if (x.dims() == Dims{states_[0].dim(0), width}) {
      if (node.op->scalar == ScalarOp::add) {
        const auto a = sum_of(node.inputs[0], width, depth + 1);
        const auto b = sum_of(node.inputs[1], width, depth + 1);
        return a && b ? added(*a, *b) : std::nullopt;
      }
      if (node.is(op::matmul) && !is_recurrent(node.inputs[1])) {
        if (is_recurrent(x)) return Sum{.state = node.inputs[0], .state_weight = node.inputs[1]};
        return Sum{.x = node.inputs[0], .input_weight = node.inputs[1]};
      }
      if (const auto start = first_column(x)) {
        auto sum = sum_of(node.inputs[0], node.inputs[0].dim(1), depth + 1);
        if (!sum || sum->rest) return std::nullopt;
        for (Variable* part : {&sum->input_weight, &sum->state_weight, &sum->bias}) {
          if (*part) *part = slice(*part, -1, *start, *start + width);
        }
        return sum;
      }
      if (is_recurrent(x)) return Sum{.rest = x};
      // The input's product was made before the scan sorted its tokens.
      if (node.is(op::permute)) {
        auto sum = sum_of(node.inputs[0], width, depth + 1);
        if (!sum || !sum->x || sum->order) return std::nullopt;
        sum->order = node.inputs[1];
        return sum;
      }
    }
    if (is_recurrent(x) || (x.rank() == 2 && x.dim(0) != 1)) return std::nullopt;
    return Sum{.bias = broadcast(reshape(x, {-1}), {width})};
  }

  // What enters `activation` to give `gate`. It has a term for the input.
  std::optional<Sum> entering(const Variable& gate, ScalarOp activation) const {
    const Variables operands = operands_of(gate, activation);
    const auto sum = operands.empty() ? std::nullopt : sum_of(operands[0], states_[0].dim(1));
    return sum && sum->x ? sum : std::nullopt;
  }

  // The same, for a gate of nothing but the input and `h`.
  std::optional<Sum> plain_gate(const Variable& gate, ScalarOp activation, const Variable& h) const {
    const auto sum = gate ? entering(gate, activation) : std::nullopt;
    return sum && sum->state == h && !sum->rest ? sum : std::nullopt;
  }

  std::optional<StandardCell> rnn() const {
    if (const auto sum = plain_gate(next_[0], ScalarOp::tanh, states_[0])) return StandardCell{"RNN", {*sum}, {0}};
    const auto sum = plain_gate(next_[0], ScalarOp::relu, states_[0]);
    if (!sum) return std::nullopt;
    return StandardCell{"RNN", {*sum}, {0}, {{"activations", std::string("Relu")}}};
  }

  std::optional<StandardCell> lstm(size_t h_place, size_t c_place) const {
    const Variable& h = states_[h_place];
    for (const auto& [shown, squashed] : both_ways(next_[h_place], ScalarOp::multiply)) {
      if (operands_of(squashed, ScalarOp::tanh) != Variables{next_[c_place]}) continue;
      const auto output = plain_gate(shown, ScalarOp::sigmoid, h);
      for (const auto& [kept, written] : both_ways(next_[c_place], ScalarOp::add)) {
        const auto forget = plain_gate(factor_of(states_[c_place], kept), ScalarOp::sigmoid, h);
        for (const auto& [admitted, proposed] : both_ways(written, ScalarOp::multiply)) {
          const auto input = plain_gate(admitted, ScalarOp::sigmoid, h);
          const auto candidate = plain_gate(proposed, ScalarOp::tanh, h);
          if (!input || !output || !forget || !candidate) continue;
          return StandardCell{"LSTM", {*input, *output, *forget, *candidate}, {h_place, c_place}};
        }
      }
    }
    return std::nullopt;
  }

  // `n + z * (h - n)`, or `z * h + (1 - z) * n`.
  std::optional<StandardCell> gru() const {
    const Variable& h = states_[0];
    for (const auto& [first, second] : both_ways(next_[0], ScalarOp::add)) {
      for (const auto& [a, b] : both_ways(second, ScalarOp::multiply)) {
        const Variables difference = operands_of(a, ScalarOp::subtract);
        if (difference == Variables{h, first}) return gru_of(b, first);
        if (!difference.empty() && literal_of(difference[0]) == 1 && factor_of(h, first) == difference[1]) {
          return gru_of(difference[1], b);
        }
      }
    }
    return std::nullopt;
  }

  std::optional<StandardCell> gru_of(const Variable& update_gate, const Variable& proposed) const {
    const Variable& h = states_[0];
    const auto update = plain_gate(update_gate, ScalarOp::sigmoid, h);
    auto candidate = entering(proposed, ScalarOp::tanh);
    if (!update || !candidate || !candidate->state == !candidate->rest) return std::nullopt;
    if (candidate->state) {
      const auto reset = plain_gate(factor_of(h, candidate->state), ScalarOp::sigmoid, h);
      if (!reset) return std::nullopt;
      return StandardCell{"GRU", {*update, *reset, *candidate}, {0}};
    }
    for (const auto& [gate, scaled] : both_ways(candidate->rest, ScalarOp::multiply)) {
      const auto reset = plain_gate(gate, ScalarOp::sigmoid, h);
      const auto inner = sum_of(scaled, h.dim(1));
      if (!reset || !inner || inner->state != h || inner->x || inner->rest) continue;
      candidate->state_weight = inner->state_weight;
      return StandardCell{
          "GRU", {*update, *reset, *candidate}, {0}, {{"linear_before_reset", int64_t{1}}}, inner->bias};
    }
    return std::nullopt;
  }

  Variables states_;
  Variables next_;
  NodeSet recurrent_;
};

// Runtimes pack a cell's weights ahead only if they are stored as they are used.
Variable stored(const Variable& x, std::string name) {
  for (const auto& node : sorted_nodes({x})) {
    if (!node->slot && !node->op->scalar && !is_view(*node) && !node->is(op::concat) && !node->is(op::split)) return x;
    if (!symbols_in(node->attributes).empty()) return x;
  }
  return constant(reference::evaluate({x})[0].alias(true), std::move(name));
}

// ONNX's W, R and B, for one direction.
Variables weights_of(const StandardCell& cell) {
  const Variable& like = cell.gates[0].state_weight;
  const Variable zeros = full({like.dtype(), {like.dim(1)}}, 0);
  Variables input;
  Variables recurrent;
  Variables biases;
  for (const Sum& gate : cell.gates) {
    input.push_back(transpose(gate.input_weight));
    recurrent.push_back(transpose(gate.state_weight));
    biases.push_back(gate.bias ? gate.bias : zeros);
  }
  biases.resize(2 * biases.size(), zeros);
  if (cell.inner_bias) biases.back() = cell.inner_bias;
  const auto whole = [&](const Variables& parts, const char* letter) {
    return stored(unsqueeze(concat(parts, 0), 0), std::string(cell.op_type) + "." + letter);
  };
  return {whole(input, "W"), whole(recurrent, "R"), whole(biases, "B")};
}

// Nothing unless all that the scan stacks is the next h.
std::optional<StandardCell> cell_of(const Node& scan, const Variables& inputs) {
  const Function& body = scan.attributes.function("body");
  const ScanParts<Variable> inner(scan, body.inputs());
  const Type type = {inner.states[0].dtype(), {scan.attributes.dims()[0], inner.states[0].dim(-1)}};
  // ONNX Runtime has these cells in no other dtype.
  if ((type.dtype != f32 && type.dtype != f16) || type.dims[1].known().value_or(0) == 0) return std::nullopt;

  Replacements outside;
  Variables states;
  for (size_t i = 0; i < body.inputs().size(); ++i) outside.emplace_back(body.inputs()[i], inputs[1 + i]);
  for (const Variable& state : inner.states) {
    if (state.rank() != 2 || state.type() != inner.states[0].type()) return std::nullopt;
    outside[inner.sequences.size() + states.size()].second = placeholder({}, type);
    states.push_back(outside[inner.sequences.size() + states.size()].second);
  }
  const Graph step =
      decompose({body.inputs(), body.outputs(), {}}, [](const Node& node) { return node.is(op::split); });
  const Variables results = substitute(share_subexpressions(step).outputs, outside);
  const auto first_stacked = results.begin() + std::ssize(states);
  auto cell = Matcher(states, {results.begin(), first_stacked}).match();
  if (!cell) return std::nullopt;
  const auto has_same_input = [&](const Sum& gate) {
    return gate.x == cell->gates[0].x && gate.order == cell->gates[0].order;
  };
  const auto is_next_h = [&](const Variable& result) { return result == results[cell->states[0]]; };
  const bool fits =
      std::ranges::all_of(cell->gates, has_same_input) && std::all_of(first_stacked, results.end(), is_next_h);
  return fits ? cell : std::nullopt;
}

}  // namespace

std::optional<Variables> as_standard_cell(const Node& node, const Variables& inputs, const Padding& padding) {
  std::optional<StandardCell> cell = cell_of(node, inputs);
  if (!cell) return std::nullopt;
  const auto initial = ScanParts<Variable>(node, std::span(inputs).subspan(1)).states;
  const DType dtype = initial[0].dtype();
  const Dim& width = initial[0].dim(1);
  const Dim& time = padding.dims()[0];
  const Dim& batch = padding.dims()[1];

  const Sum& gate = cell->gates[0];
  Variables operands =
      joined(Variables{padding.padded(gate.order ? gather(gate.x, gate.order) : gate.x)}, weights_of(*cell));
  operands.push_back(padding.mask() ? cast(padding.lengths(), i32) : Variable());
  Types types = {{dtype, {time, 1, batch, width}}};
  for (const size_t place : cell->states) {
    operands.push_back(unsqueeze(initial[place], 0));
    types.push_back(operands.back().type());
  }
  cell->attributes.set("hidden_size", width.value());
  if (node.attributes.integer("reverse") != 0) cell->attributes.set("direction", std::string("reverse"));
  const Variables outputs = onnx_node(cell->op_type, operands, types, cell->attributes);

  Variables results(node.types.size(), padding.packed(squeeze(outputs[0], 1)));
  for (size_t i = 0; i < cell->states.size(); ++i) {
    const size_t place = cell->states[i];
    results[place] = squeeze(outputs[1 + i], 0);
    // ONNX Runtime ends an empty sequence with zeros, not with its initial states.
    if (padding.mask()) results[place] = where(unsqueeze(padding.lengths(), 1) > 0, results[place], initial[place]);
  }
  return results;
}

}  // namespace weft::onnx_export
