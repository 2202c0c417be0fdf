// The cells of recurrence.h.

#include <algorithm>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/matmul.h"
#include "weft/serialization/lowering/recurrence.h"

namespace weft::lowering {
namespace {

// A null term is zero.
Variable plus(const Variable& a, const Variable& b) {
  if (a && b) return a + b;
  return a ? a : b;
}

Variable affine(const Variable& x, const Variable& weight, const Variable& bias = {}) {
  return plus(matmul(x, transpose(weight)), bias);
}

CellOptions with_defaults(CellOptions options) {
  const std::string usual = options.kind == CellKind::lstm ? "ifgo" : options.kind == CellKind::gru ? "rzn" : "";
  if (options.gate_order.empty()) options.gate_order = usual;
  if (!std::ranges::is_permutation(options.gate_order, usual)) {
    fail("expected an order of the gates \"{}\", but got \"{}\"", usual, options.gate_order);
  }
  if (!options.gate) options.gate = [](const Variable& x) { return sigmoid(x); };
  for (Activation* activation : {&options.candidate, &options.output}) {
    if (!*activation) *activation = [](const Variable& x) { return tanh(x); };
  }
  if (const auto limit = options.clip) {
    for (Activation* activation : {&options.gate, &options.candidate}) {
      *activation = [inner = *activation, limit](const Variable& x) { return inner(clip(x, -*limit, *limit)); };
    }
  }
  return options;
}

// The width of the cell.
int64_t check_weights(const CellWeights& weights, CellKind kind) {
  expect_rank(weights.input, 2, "the input weight");
  expect_rank(weights.recurrent, 2, "the recurrent weight");
  if (weights.projection) expect_rank(weights.projection, 2, "the projection");
  if (kind != CellKind::lstm && (weights.peepholes || weights.projection)) {
    fail("only an LSTM can have peepholes or a projection");
  }
  const DType dtype = weights.input.dtype();
  const Dim out = weights.recurrent.dim(1);
  const Dim width = weights.projection ? weights.projection.dim(1) : out;
  const Dim rows = width * gate_count(kind);
  const auto expect = [&](const Variable& weight, const Dims& dims, std::string_view role) {
    if (weight) expect_type(weight, {dtype, dims}, role);
  };
  expect(weights.input, {rows, weights.input.dim(1)}, "the input weight");
  expect(weights.recurrent, {rows, out}, "the recurrent weight");
  expect(weights.input_bias, {rows}, "the input bias");
  expect(weights.recurrent_bias, {rows}, "the recurrent bias");
  expect(weights.peepholes, {width * 3}, "the peepholes");
  expect(weights.projection, {out, width}, "the projection");
  return width.value();
}

// The blocks of a value, by the letters of their gates.
class Gates {
 public:
  Gates(const Variable& all, const std::string& order, int64_t axis = -1)
      : order_(order), blocks_(chunk(all, std::ssize(order), axis)) {}

  const Variable& operator[](char gate) const { return blocks_[order_.find(gate)]; }

 private:
  std::string order_;
  Variables blocks_;
};

// Both biases join the input's product, which leaves the loop.
Variable from_input_and_biases(const Variable& x, const CellWeights& weights) {
  return affine(x, weights.input, plus(weights.input_bias, weights.recurrent_bias));
}

Variable from_input_and_state(const Variable& x, const Variable& h, const CellWeights& weights) {
  const Variable from_input = from_input_and_biases(x, weights);
  return from_input + affine(h, weights.recurrent);
}

Variables lstm_step(const Variable& x, const Variables& states, const CellWeights& weights,
                    const CellOptions& options) {
  const Gates gates(from_input_and_state(x, states[0], weights), options.gate_order);
  const auto open = [&](char gate, const Variable& cell) {
    return options.gate(weights.peepholes ? gates[gate] + Gates(weights.peepholes, "iof")[gate] * cell : gates[gate]);
  };
  const Variable admitted = open('i', states[1]);
  const Variable kept = (options.couples_gates ? 1 - admitted : open('f', states[1])) * states[1];
  Variable c = kept + admitted * options.candidate(gates['g']);
  if (options.cell_range) c = clip(c, options.cell_range->first, options.cell_range->second);
  const Variable shown = open('o', c);
  const Variable h = shown * options.output(c);
  return {weights.projection ? affine(h, weights.projection) : h, c};
}

Variable blend(const Variable& h, const Variable& update, const Variable& candidate) {
  return candidate + update * (h - candidate);
}

Variable gru_step_resetting_product(const Variable& x, const Variable& h, const CellWeights& weights,
                                    const CellOptions& options) {
  const Gates from_input(affine(x, weights.input, weights.input_bias), options.gate_order);
  const Gates from_state(affine(h, weights.recurrent, weights.recurrent_bias), options.gate_order);
  const Variable reset = options.gate(from_input['r'] + from_state['r']);
  const Variable update = options.gate(from_input['z'] + from_state['z']);
  return blend(h, update, options.candidate(from_input['n'] + reset * from_state['n']));
}

Variable gru_step_resetting_state(const Variable& x, const Variable& h, const CellWeights& weights,
                                  const CellOptions& options) {
  const Gates from_input(from_input_and_biases(x, weights), options.gate_order);
  const Gates recurrent(weights.recurrent, options.gate_order, 0);
  const Gates from_state(affine(h, concat({recurrent['r'], recurrent['z']}, 0)), "rz");
  const Variable reset = options.gate(from_input['r'] + from_state['r']);
  const Variable update = options.gate(from_input['z'] + from_state['z']);
  return blend(h, update, options.candidate(from_input['n'] + affine(reset * h, recurrent['n'])));
}

}  // namespace

int64_t gate_count(CellKind kind) { return kind == CellKind::lstm ? 4 : kind == CellKind::gru ? 3 : 1; }

Cell stored_cell(const CellWeights& weights, const CellOptions& options) {
  const int64_t width = check_weights(weights, options.kind);
  Integers widths = {weights.recurrent.dim(1).value()};
  if (options.kind == CellKind::lstm) widths.push_back(width);
  return {widths, [weights, options = with_defaults(options)](const Operand& x, const Variables& states) -> Variables {
            if (options.kind == CellKind::lstm) return lstm_step(x, states, weights, options);
            if (options.kind == CellKind::rnn) return {options.candidate(from_input_and_state(x, states[0], weights))};
            const auto step = options.resets_after_product ? gru_step_resetting_product : gru_step_resetting_state;
            return {step(x, states[0], weights, options)};
          }};
}

}  // namespace weft::lowering
