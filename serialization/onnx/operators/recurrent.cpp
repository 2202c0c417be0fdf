// RNN, GRU and LSTM, as scans.

#include <algorithm>
#include <array>
#include <cctype>

#include "weft/graph/ops/activations.h"
#include "weft/serialization/lowering/elementwise.h"
#include "weft/serialization/lowering/recurrence.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

using lowering::Activation;
using lowering::CellKind;

struct ActivationKind {
  std::string_view name;
  Variable (*formula)(const Variable& x, double alpha, double beta);
  // The defaults of the coefficients that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
};

const auto activation_kinds = std::to_array<ActivationKind>({
    {"relu", [](const Variable& x, double, double) { return relu(x); }},
    {"tanh", [](const Variable& x, double, double) { return tanh(x); }},
    {"sigmoid", [](const Variable& x, double, double) { return sigmoid(x); }},
    {"softsign", [](const Variable& x, double, double) { return lowering::softsign(x); }},
    {"softplus", [](const Variable& x, double, double) { return softplus(x); }},
    {"leakyrelu", [](const Variable& x, double alpha, double) { return leaky_relu(x, alpha); }, 0.01F},
    {"thresholdedrelu", [](const Variable& x, double alpha, double) { return where(x > alpha, x, 0); }, 1},
    {"elu", [](const Variable& x, double alpha, double) { return elu(x, alpha); }, 1},
    {"affine", [](const Variable& x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"scaledtanh", [](const Variable& x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 1, 1},
    {"hardsigmoid", lowering::hard_sigmoid, 0.2F, 0.5},
});

// Hands out a list of coefficients in order, to the activations that take one.
class Coefficients {
 public:
  explicit Coefficients(std::vector<double> values) : values_(std::move(values)) {}

  double next(std::optional<double> fallback) {
    if (!fallback) return 0;
    return used_ < values_.size() ? values_[used_++] : *fallback;
  }

 private:
  std::vector<double> values_;
  size_t used_ = 0;
};

std::vector<Activation> read_activations(Call& call) {
  Coefficients alphas(call.reals("activation_alpha"));
  Coefficients betas(call.reals("activation_beta"));
  std::vector<Activation> activations;
  for (const std::string& name : call.strings("activations")) {
    std::string lower = name;
    for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto kind = std::ranges::find(activation_kinds, lower, &ActivationKind::name);
    if (kind == activation_kinds.end()) fail("the activation \"{}\" is unknown", name);
    activations.emplace_back([formula = kind->formula, alpha = alphas.next(kind->alpha),
                              beta = betas.next(kind->beta)](const Variable& x) { return formula(x, alpha, beta); });
  }
  return activations;
}

// One for each direction.
std::vector<lowering::CellOptions> read_cells(Call& call, CellKind kind, size_t directions) {
  lowering::CellOptions shared = {.kind = kind};
  if (kind == CellKind::lstm) {
    shared.gate_order = "iofg";
    shared.couples_gates = call.flag("input_forget");
  } else if (kind == CellKind::gru) {
    shared.gate_order = "zrn";
    shared.resets_after_product = call.integer("linear_before_reset", 0) != 0;
  }
  if (call.has("clip")) shared.clip = call.real("clip");
  std::vector<lowering::CellOptions> cells(directions, shared);

  const std::vector<Activation> activations = read_activations(call);
  if (activations.empty()) return cells;
  const size_t each = kind == CellKind::lstm ? 3 : kind == CellKind::gru ? 2 : 1;
  // The default of a plain RNN lists two, whatever the direction.
  if (activations.size() != each * directions && !(kind == CellKind::rnn && activations.size() == 2)) {
    fail("expected {} activations, but got {}", each * directions, activations.size());
  }
  auto next = activations.begin();
  for (lowering::CellOptions& cell : cells) {
    if (kind != CellKind::rnn) cell.gate = *next++;
    cell.candidate = *next++;
    if (kind == CellKind::lstm) cell.output = *next++;
  }
  return cells;
}

lowering::CellWeights read_weights(Call& call, CellKind kind, int64_t direction, int64_t directions) {
  const auto part = [&](size_t index, size_t rank, std::string_view role) {
    return picked(conformed(ranked_input(call, index, rank, role), 0, directions), 0, direction);
  };
  lowering::CellWeights weights = {.input = part(1, 3, "W"), .recurrent = part(2, 3, "R")};
  if (call.has_input(3)) {
    const Variables biases = chunk(part(3, 2, "B"), 2);
    weights.input_bias = biases[0];
    weights.recurrent_bias = biases[1];
  }
  if (kind == CellKind::lstm && call.has_input(7)) weights.peepholes = part(7, 2, "P");
  return weights;
}

template <CellKind kind>
Variables lower_recurrence(Call& call) {
  const bool is_batch_first = call.flag("layout");
  const auto relaid = [&](const Variable& x) { return is_batch_first ? move_axis(x, 0, 1) : x; };
  const Variable x = conformed(relaid(ranked_input(call, 0, 3, "X")), 2, ranked_input(call, 1, 3, "W").dim(2));
  const Dim width = ranked_input(call, 2, 3, "R").dim(2);
  if (call.has("hidden_size") && width != call.integer("hidden_size")) {
    fail("expected the hidden_size of R, {}, but got {}", width, call.integer("hidden_size"));
  }
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t count = way == "bidirectional" ? 2 : 1;
  constexpr size_t state_count = kind == CellKind::lstm ? 2 : 1;

  std::vector<lowering::Direction> directions;
  for (const lowering::CellOptions& cell : read_cells(call, kind, count)) {
    const int64_t index = std::ssize(directions);
    Variables states(state_count);
    for (size_t i = 0; i < state_count; ++i) {
      if (!call.has_input(5 + i)) continue;
      const Variable all = conformed(relaid(ranked_input(call, 5 + i, 3, "an initial state")), 0, count);
      states[i] = broadcastable_to(picked(all, 0, index), {x.dim(1), width});
    }
    directions.push_back(
        {lowering::stored_cell(read_weights(call, kind, index, count), cell), way == "reverse" || index == 1, states});
  }
  const Variable lengths = call.has_input(4) ? conformed(call.input(4), {x.dim(1)}) : Variable();
  const ScanResult result = lowering::recur(x, directions, lengths);

  const Variable steps = reshape(result.outputs[0], {x.dim(0), x.dim(1), count, width});
  Variables outputs = {is_batch_first ? move_axis(steps, 0, 1) : move_axis(steps, 2, 1)};
  for (size_t i = 0; i < state_count; ++i) {
    Variables finals;
    for (size_t at = i; at < result.states.size(); at += state_count) finals.push_back(result.states[at]);
    // As in ONNX Runtime, an empty sequence ends in zeros and not in its initial state.
    outputs.push_back(relaid(lengths ? where(unsqueeze(lengths, 1) > 0, stack(finals), 0) : stack(finals)));
  }
  return outputs;
}

const Family family("Recurrence", {{"GRU", lower_recurrence<CellKind::gru>},
                                   {"LSTM", lower_recurrence<CellKind::lstm>},
                                   {"RNN", lower_recurrence<CellKind::rnn>}});

}  // namespace
}  // namespace weft::onnx_import
