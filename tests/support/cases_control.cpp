// The cases of scan, cond and while_loop.

#include "weft/graph/gradients.h"
#include "weft/graph/layers/recurrent.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/control.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/normalization.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {
namespace {

const Expectations recurrent = {.non_finite = NonFinite::unspecified};
const Expectations no_gradient = {.gradients = Gradients::none, .non_finite = NonFinite::unspecified};

const Shape ragged = {3, 0, 5, 1, 0, 5, 2};

InputSpec weight(Shape shape) { return {std::move(shape), -0.7, 0.7}; }

Variables all_of(const ScanResult& result) {
  Variables all = result.outputs;
  all.insert(all.end(), result.states.begin(), result.states.end());
  return all;
}

// A scan of one input and one state, which is also its output.
Variables fold(const Variable& x, const Variable& initial,
               const std::function<Variable(const Variable& x, const Variable& state)>& next, bool reverse = false) {
  const auto step = [&](const Variables& inputs, const Variables& states) {
    const Variable state = next(inputs[0], states[0]);
    return ScanResult{{state}, {state}};
  };
  return all_of(scan({x}, {initial}, step, {.reverse = reverse}));
}

// The inputs are x, the initial state, two weights and a bias.
Variables simple_rnn(const Variables& x, bool reverse) {
  const auto next = [&](const Variable& token, const Variable& h) {
    return tanh(matmul(token, x[2]) + x[4] + matmul(h, x[3]));
  };
  return fold(x[0], x[1], next, reverse);
}

OperatorCase rnn_case(std::string name, const Shape& lengths, bool reverse) {
  return {std::move(name),
          {sequences(lengths, {{3}}), per_sequence({{std::ssize(lengths), 4}}), weight({3, 4}), weight({4, 4}), {{4}}},
          [=](const Variables& x) { return simple_rnn(x, reverse); },
          recurrent};
}

Variables running_sum(const Variable& x) { return fold(x, zeros_like(sequence::sum(x)), std::plus()); }

Variables branches(const Variables& x, bool holds) {
  return cond(
      holds ? sum(square(x[0])) >= 0 : sum(square(x[0])) < 0, {x[0], x[1]},
      [&](const Variables& a) { return Variables{sin(matmul(a[0], a[1])), a[0]}; },
      [&](const Variables& a) { return Variables{matmul(a[0], x[1] * 2) + x[2], cos(x[0])}; });
}

// Applies `step` to the states `count` times.
Variables repeat(int count, Variables states, const BodyFunction& step) {
  states.push_back(scalar(0, i64));
  return while_loop(
      states, [&](const Variables& s) { return s.back() < count; },
      [&](const Variables& s) {
        Variables next = step(s);
        next.push_back(s.back() + 1);
        return next;
      });
}

}  // namespace

OperatorCases scan_cases() {
  return {
      rnn_case("scan", ragged, false),
      rnn_case("scan_backward", ragged, true),
      rnn_case("scan_of_one_sequence", {6}, false),
      rnn_case("scan_of_empty_sequences", {0, 0}, false),
      rnn_case("scan_of_an_empty_batch", {}, true),
      {"scan_of_scalars",
       {sequences(ragged, {})},
       [](const Variables& x) { return running_sum(x[0]); },
       {.dtypes = {f32, f64, i64}}},
      {"scan_in_half_precision",
       {sequences(ragged, {{5}}), {{5}}},
       [](const Variables& x) { return fold(x[0], x[1], [](const auto& a, const auto& b) { return maximum(a, b); }); },
       {.dtypes = {f16, bf16}, .gradients = Gradients::none}},
      {"scan_that_swaps_states",
       {sequences(ragged, {{2}}), sequences(ragged, {{2}}), {{2}}, per_sequence({{7, 2}})},
       [](const Variables& x) {
         return all_of(scan({x[0], x[1]}, {x[2], x[3], x[2], x[2]}, [](const Variables& in, const Variables& s) {
           return ScanResult{{s[0] * in[1], in[0], s[2] + s[3]}, {s[1], sin(s[0] + in[0]), in[1], s[3]}};
         }));
       },
       recurrent},
      {"scan_without_states",
       {sequences(ragged, {{3}}), weight({3, 2})},
       [](const Variables& x) {
         return all_of(scan({x[0]}, {}, [&](const Variables& in, const Variables&) {
           return ScanResult{{tanh(matmul(in[0], x[1]))}, {}};
         }));
       },
       recurrent},
      {"scan_that_ignores_its_input",
       {sequences(ragged, {}), per_sequence({{7, 3}}), weight({3, 3})},
       [](const Variables& x) {
         return fold(sequence::slice(x[0], 1), x[1],
                     [&](const auto&, const auto& h) { return sin(matmul(h, x[2])); })[1];
       },
       recurrent},
  };
}

OperatorCases scan_step_cases() {
  return {
      {"scan_with_integer_states_and_lookups",
       {sequences(ragged, indices({}, 5)), {{5, 3}}, {{3}}},
       [](const Variables& x) {
         return all_of(scan({x[0]}, {scalar(0, i64), x[2]}, [&](const Variables& in, const Variables& s) {
           const Variable index = remainder(s[0] + in[0], 5);
           const Variable h = tanh(gather(x[1], index) * s[1] + gather(x[1], in[0]));
           return ScanResult{{take_along_axis(h, unsqueeze(remainder(index, 3), 1)), argmax(h)}, {index, h}};
         }));
       },
       recurrent},
      {"scan_with_normalization",
       {sequences(ragged, {{6}}), {{6}}, weight({6, 6}), positive({6}), {{6}}},
       [](const Variables& x) {
         return fold(x[0], x[1], [&](const Variable& token, const Variable& h) {
           const Variables halves = chunk(layer_norm(token + matmul(h, x[2]), x[3], x[4]), 2);
           return concat({softmax(halves[1]), tanh(halves[0]) - mean(h, {1}, true)});
         });
       },
       recurrent},
      {"scan_with_matrix_states",
       {sequences(ragged, {{2, 3}}), weight({3, 3}), weight({3, 3})},
       [](const Variables& x) {
         return fold(x[0], x[1], [&](const Variable& token, const Variable& memory) {
           return tanh(matmul(transpose(token), token) * 0.2 + matmul(transpose(memory), x[2]));
         });
       },
       recurrent},
      {"scan_with_convolution",
       {sequences({3, 1, 2}, {{2, 5}}), {{2, 5}}, weight({2, 2, 3})},
       [](const Variables& x) {
         return fold(x[0], x[1], [&](const Variable& token, const Variable& h) {
           return tanh(conv(h, x[2], {}, {.padding = 1}) + token);
         });
       },
       recurrent},
      {"scan_with_dropout",
       {sequences(ragged, {{2, 3}}), {{2, 3}}},
       [](const Variables& x) {
         return fold(x[0], x[1], [](const Variable& token, const Variable& h) {
           return sin(dropout(h, 0.3) + move_axis(dropout(move_axis(token * h, 0, 1), 0.3), 1, 0));
         });
       },
       {.non_finite = NonFinite::unspecified, .mode = Mode::training}},
      {"scan_with_stopped_and_custom_gradients",
       {sequences(ragged, {{3}}), {{3}}},
       [](const Variables& x) {
         return fold(x[0], x[1], [](const Variable& token, const Variable& h) {
           const auto doubled = [](const Variables&, const Variable&, const Variable& dy) { return Variables{dy * 2}; };
           return custom_gradient(sin(h), {h}, doubled) + token * stop_gradient(cos(h));
         });
       },
       {.gradients = Gradients::compared, .non_finite = NonFinite::unspecified}},
      {"scan_from_the_end_of_another",
       {sequences(ragged, {{3}}), sequences({1, 4, 0, 2, 0, 3, 3}, {{3}}, "target"), {{3}}},
       [](const Variables& x) {
         const auto next = [](const Variable& token, const Variable& h) { return sin(token + h * 0.5); };
         return fold(x[1], fold(x[0], x[2], next, true)[1], next);
       },
       recurrent},
      {"scan_that_captures_another",
       {sequences(ragged, {{3}}), {{3}}},
       [](const Variables& x) {
         const Variable summary = mean(running_sum(x[0])[0], {0});
         const auto next = [&](const Variable& token, const Variable& h) { return sin(token + h * summary); };
         return sum(fold(x[0], x[1], next)[0], {0});
       },
       recurrent},
      {"scan_of_a_filter",
       {sequences(ragged, {{3}}), sequences(ragged, mask({}))},
       [](const Variables& x) { return running_sum(sequence::filter(x[0], x[1])); }},
      {"stacked_bidirectional_layers",
       {sequences(ragged, {{3}})},
       [](const Variables& x) {
         const Variable states = bidirectional(lstm(5))(x[0]);
         return Variables{states, bidirectional(gru(2, {.final_only = true}))(states)};
       },
       recurrent},
  };
}

OperatorCases control_cases() {
  const std::vector<InputSpec> operands = {{{4, 3}}, weight({3, 2}), {{2}}};
  return {
      {"cond_that_holds", operands, [](const Variables& x) { return branches(x, true); }, recurrent},
      {"cond_that_fails", operands, [](const Variables& x) { return branches(x, false); }, recurrent},
      {"cond_with_a_scan",
       {sequences(ragged, {{3}}), positive({})},
       [](const Variables& x) {
         return cond(
             x[1] > 0, {x[0]}, [&](const Variables& a) { return Variables{running_sum(sin(a[0] * x[1]))[0]}; },
             [](const Variables& a) { return a; });
       },
       recurrent},
      {"while_loop",
       {{{4, 3}}, {{4, 3}}, weight({3, 3})},
       [](const Variables& x) {
         return repeat(5, {x[0], x[1]},
                       [&](const Variables& s) { return Variables{s[1], tanh(matmul(s[0], x[2]) + s[1])}; });
       },
       no_gradient},
      {"while_loop_that_never_runs",
       {{{4, 3}}},
       [](const Variables& x) { return repeat(0, {x[0]}, [](const Variables& s) { return Variables{s[0] + 1}; }); },
       no_gradient},
      {"while_loop_with_dropout",
       {{{4, 3}}},
       [](const Variables& x) {
         return repeat(3, {x[0]}, [](const Variables& s) { return Variables{dropout(s[0], 0.3) + 1}; });
       },
       {.gradients = Gradients::none, .non_finite = NonFinite::unspecified, .mode = Mode::training}},
      {"while_loop_with_nested_control",
       {{{4, 3}}},
       [](const Variables& x) {
         const auto halve = [](const Variables& s) { return Variables{s[0] * 0.5}; };
         return repeat(4, {x[0]}, [&](const Variables& s) {
           return cond(
               s.back() < 2, {s[0]}, [&](const Variables& a) { return Variables{repeat(3, a, halve)[0]}; },
               [&](const Variables& a) { return Variables{flip(a[0], 0) + x[0]}; });
         });
       },
       no_gradient},
      {"while_loop_with_a_scan",
       {sequences(ragged, {{3}})},
       [](const Variables& x) {
         const Layer layer = gru(3);
         return repeat(3, {x[0]}, [&](const Variables& s) { return Variables{layer(sequence::reverse(s[0]))}; })[0];
       },
       no_gradient},
  };
}

}  // namespace weft::test
