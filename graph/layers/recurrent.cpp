#include "weft/graph/layers/recurrent.h"

#include <cmath>
#include <limits>
#include <string>

#include "weft/graph/layers/parameterized.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"

namespace weft {
namespace {

void expect_width(int64_t width) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  if (width < 1 || width > most) reject("expected a width of 1 to {}, but got {}", most, width);
}

// `matmul(x, weight)` plus the sum of the biases, with `gates * width` columns.
Layer projection(int64_t gates, int64_t width, const std::string& weight, const std::vector<std::string>& biases) {
  auto declare = [=](const Variable& x) {
    expect_width(width);
    if (!is_floating(x.dtype()) || x.rank() != 2 || !x.dim(1).known()) {
      reject("expected floating-point vectors of a fixed width, but got {}", x.type());
    }
    const double bound = 1 / std::sqrt(static_cast<double>(width));
    const Initializer uniform = init::uniform(-bound, bound);
    std::vector<Declaration> declared = {{weight, {x.dtype(), {x.dim(1), gates * width}}, uniform}};
    for (const std::string& bias : biases) declared.push_back({bias, {x.dtype(), {gates * width}}, uniform});
    return declared;
  };
  return parameterized("cell", declare, [](const Variable& x, const Variables& parameters) {
    Variable product = matmul(x, parameters[0]);
    if (parameters.size() == 1) return product;
    return product + (parameters.size() == 2 ? parameters[1] : parameters[1] + parameters[2]);
  });
}

// Both biases join the input's product, which leaves the loop.
auto gates_of_input_and_state(int64_t gates, int64_t width) {
  const Layer of_input = projection(gates, width, "weight_ih", {"bias_ih", "bias_hh"});
  const Layer of_state = projection(gates, width, "weight_hh", {});
  return [=](const Variable& x, const Variable& h) {
    const Variable from_input = of_input(x);
    return from_input + of_state(h);
  };
}

void expect_states(const Variables& states, size_t count) {
  if (states.size() != count) reject("expected {} states, but got {}", count, states.size());
}

// [width], in the dtype of the input; float32 if that is not floating-point.
Layer initial_state(size_t index, int64_t width, bool is_learned) {
  const auto type_for = [width](const Variable& x) {
    expect_width(width);
    return Type{is_floating(x.dtype()) ? x.dtype() : f32, {width}};
  };
  if (!is_learned) return [=](const Operand& x) { return full(type_for(x), 0); };
  const auto declare = [=](const Variable& x) {
    return std::vector<Declaration>{{text("initial_state_{}", index), type_for(x), init::zeros()}};
  };
  return parameterized("recurrence", declare, [](const Variable&, const Variables& state) { return state[0]; });
}

}  // namespace

Cell rnn_cell(int64_t width) {
  return {{width}, [gates = gates_of_input_and_state(1, width)](const Operand& x, const Variables& states) {
            const CallSite site("rnn", x);
            expect_states(states, 1);
            return Variables{tanh(gates(x, states[0]))};
          }};
}

Cell lstm_cell(int64_t width) {
  return {{width, width}, [gates = gates_of_input_and_state(4, width)](const Operand& x, const Variables& states) {
            const CallSite site("lstm", x);
            expect_states(states, 2);
            const Variables gate = chunk(gates(x, states[0]), 4);  // Input, forget, candidate, output.
            const Variable kept = sigmoid(gate[1]) * states[1];
            const Variable admitted = sigmoid(gate[0]);
            const Variable c = kept + admitted * tanh(gate[2]);
            const Variable shown = sigmoid(gate[3]);
            return Variables{shown * tanh(c), c};
          }};
}

Cell gru_cell(int64_t width) {
  const Layer of_input = projection(3, width, "weight_ih", {"bias_ih"});
  const Layer of_state = projection(3, width, "weight_hh", {"bias_hh"});
  return {{width}, [=](const Operand& x, const Variables& states) {
            const CallSite site("gru", x);
            expect_states(states, 1);
            const Variables from_input = chunk(of_input(x), 3);
            const Variables from_state = chunk(of_state(states[0]), 3);
            const Variable reset = sigmoid(from_input[0] + from_state[0]);
            const Variable update = sigmoid(from_input[1] + from_state[1]);
            const Variable candidate = tanh(from_input[2] + reset * from_state[2]);
            return Variables{candidate + update * (states[0] - candidate)};
          }};
}

Recurrence::Recurrence(std::function<Cell()> make_cell, const RecurrenceOptions& options)
    : make_cell_(std::move(make_cell)), options_(options), cell_(make_cell_ ? make_cell_() : Cell()) {
  if (cell_.widths.empty() || !cell_.step) fail("a recurrence needs a Cell with a step and at least one state");
  for (const int64_t width : cell_.widths) {
    initial_states_.push_back(initial_state(initial_states_.size(), width, options.learns_initial_states));
  }
}

Variable Recurrence::operator()(const Operand& x) const {
  const ScanResult result = run(x);
  return options_.final_only ? result.states[0] : result.outputs[0];
}

ScanResult Recurrence::run(const Operand& x, const Variables& initial_states) const {
  Variables initial = initial_states;
  if (initial.empty()) {
    const CallSite site("recurrence", x);
    const Dim batch = Segmentation(x, "the input").batch();
    for (const Layer& layer : initial_states_) {
      const Variable state = layer(x);
      initial.push_back(broadcast(state, {batch, state.dim(0)}));
    }
  }
  const auto step = [&](const Variables& inputs, const Variables& states) {
    const Variables next = cell_.step(Operand(inputs[0], x.location()), states);
    return ScanResult{.outputs = next.empty() ? next : Variables{next[0]}, .states = next};
  };
  return scan({x}, initial, step, {.reverse = options_.reverse}, x.location());
}

Recurrence Recurrence::mirrored() const {
  RecurrenceOptions options = options_;
  options.reverse = !options.reverse;
  return Recurrence(make_cell_, options);
}

Recurrence recurrence(std::function<Cell()> make_cell, const RecurrenceOptions& options) {
  return Recurrence(std::move(make_cell), options);
}

Recurrence rnn(int64_t width, const RecurrenceOptions& options) {
  return recurrence([width] { return rnn_cell(width); }, options);
}

Recurrence lstm(int64_t width, const RecurrenceOptions& options) {
  return recurrence([width] { return lstm_cell(width); }, options);
}

Recurrence gru(int64_t width, const RecurrenceOptions& options) {
  return recurrence([width] { return gru_cell(width); }, options);
}

Layer bidirectional(const Recurrence& layer) {
  return [forward = named("forward", layer), backward = named("backward", layer.mirrored())](const Operand& x) {
    return concat({forward(x), backward(x)}, -1, x.location());
  };
}

}  // namespace weft
