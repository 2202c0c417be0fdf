// Scan and the recurrent layers.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "weft/graph/control_primitives.h"
#include "weft/tests/graph/graphs.h"
#include "weft/tests/graph/recorded_recurrences.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor pattern(const Shape& shape, int64_t number) {
  Numbers values(static_cast<size_t>(element_count(shape)));
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t index = static_cast<int64_t>(i) * 7919 + number * 104729;
    values[i] = static_cast<double>(index * index % 1009) / 504.5 - 1;
  }
  return Tensor::from(shape, values);
}

Value tokens_of(const Shape& lengths) {
  return Value::from_tokens(pattern({std::reduce(lengths.begin(), lengths.end()), 3}, 100), lengths);
}

Numbers all_numbers(const Values& values) {
  Numbers all;
  for (const Value& value : values) std::ranges::copy(values_of(value.data()), std::back_inserter(all));
  return all;
}

Cell normalized_lstm_cell(int64_t width) {
  const Layer of_input = named("input", dense(4 * width, {.bias = false}));
  const Layer of_state = named("state", dense(4 * width, {.bias = false}));
  const Layer gate_norm = named("gates", layer_norm());
  const Layer cell_norm = named("cell", layer_norm());
  return {{width, width}, [=](const Variable& x, const Variables& states) {
            const Variables gate = chunk(gate_norm(of_input(x) + of_state(states[0])), 4);
            const Variable c = sigmoid(gate[1]) * states[1] + sigmoid(gate[0]) * tanh(gate[2]);
            return Variables{sigmoid(gate[3]) * tanh(cell_norm(c)), c};
          }};
}

class Recurrent : public testing::Test {
 protected:
  // What record_recurrences.py prints.
  Numbers as_recorded(const Layer& layer) const {
    const Variable y = layer(x);
    Variables weights = Function({x}, {y}).parameters();
    std::ranges::sort(weights, {}, &Variable::name);
    const auto shape_of = [](const Variable& weight) { return weight.value().shape(); };
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i].set_value(pattern(shape_of(weights[i]), static_cast<int64_t>(i)));
    const auto weighted = [](const Variable& value, const Shape& shape, int64_t number) {
      return sum(slice(value, 0, 0, shape[0]) * constant(pattern(shape, number)));
    };
    const Variable loss = weighted(y, {6, y.dim(1).value()}, 101);
    Variables outputs = {y, weighted(gradients(loss, {x})[0], {6, 3}, 102)};
    const Variables slopes = gradients(loss, weights);
    for (size_t i = 0; i < weights.size(); ++i) outputs.push_back(weighted(slopes[i], shape_of(weights[i]), 102));
    return all_numbers(evaluate(Function({x}, outputs), {tokens_of({2, 1, 3})}));
  }

  // The error of a step that computes the next state so.
  std::string error_of_step(const std::function<Variable(const Variable& x, const Variable& h)>& next) const {
    return error_of([&] {
      scan({x}, {full({f64, {3}}, 0)},
           [&](const Variables& in, const Variables& states) { return ScanResult{{}, {next(in[0], states[0])}}; });
    });
  }

  const Variable x = input("x", sequence_of(f64, {3}));
};

TEST_F(Recurrent, LayersEqualPyTorch) {
  const auto stack_of = [](auto make) { return sequential({bidirectional(make(2, {})), bidirectional(make(2, {}))}); };
  EXPECT_THAT(as_recorded(stack_of(rnn)), is_near(recorded::rnn_stack, 1e-11));
  EXPECT_THAT(as_recorded(stack_of(lstm)), is_near(recorded::lstm_stack, 1e-11));
  EXPECT_THAT(as_recorded(stack_of(gru)), is_near(recorded::gru_stack, 1e-11));
  EXPECT_THAT(as_recorded(recurrence([] { return normalized_lstm_cell(3); })),
              is_near(recorded::normalized_lstm, 1e-11));
}

TEST_F(Recurrent, ScanEqualsItsUnrolling) {
  const Shape lengths = {3, 0, 4, 1, 3};
  const Value batch = tokens_of(lengths);
  Cell cell = normalized_lstm_cell(4);
  const Variables initial = {parameter("h", pattern({4}, 1)), parameter("c", pattern({4}, 2))};
  for (const bool reverse : {false, true}) {
    const ScanResult scanned = recurrence([&] { return cell; }, {.reverse = reverse}).run(x, initial);

    Variables steps(static_cast<size_t>(batch.data().shape()[0]));
    Variables finals;
    int64_t start = 0;
    for (const int64_t length : lengths) {
      Variables states = {unsqueeze(initial[0], 0), unsqueeze(initial[1], 0)};
      for (int64_t done = 0; done < length; ++done) {
        const int64_t token = start + (reverse ? length - 1 - done : done);
        states = cell.step(slice(x, 0, token, token + 1), states);
        steps[static_cast<size_t>(token)] = states[0];
      }
      finals.push_back(states[1]);
      start += length;
    }

    const auto with_gradients = [&](const Variable& outputs, const Variable& cells) {
      const Variable loss = sum(sin(outputs)) + sum(square(cells));
      Variables xs = Function({x}, {scanned.outputs[0]}).parameters();
      xs.push_back(x);
      Variables all = gradients(loss, xs);
      all.insert(all.end(), {outputs, cells});
      return all_numbers(evaluate(Function({x}, all), {batch}));
    };
    EXPECT_THAT(with_gradients(scanned.outputs[0], scanned.states[1]),
                is_near(with_gradients(concat(steps, 0), concat(finals, 0)), 1e-10));
  }
}

TEST_F(Recurrent, HasPyTorchsParameters) {
  const Variable words = input("word", sequence_of(i64));
  const auto count_of_numbers = [&](const Layer& layer) {
    int64_t count = 0;
    for (const Variable& weight : Function({words}, {dense(17)(layer(embedding(10'000, 128)(words)))}).parameters()) {
      count += element_count(weight.dims()).value();
    }
    return count;
  };
  EXPECT_EQ(count_of_numbers(bidirectional(lstm(256))), 2'079'249);
  EXPECT_EQ(count_of_numbers(recurrence([] { return normalized_lstm_cell(256); })), 1'680'145);

  const Variables parameters = Function({x}, {bidirectional(gru(100))(x)}).parameters();
  EXPECT_THAT(names_of(parameters),
              ElementsAre("forward.weight_ih", "forward.bias_ih", "forward.weight_hh", "forward.bias_hh",
                          "backward.weight_ih", "backward.bias_ih", "backward.weight_hh", "backward.bias_hh"));
  for (const Variable& weight : parameters) EXPECT_NEAR(computed(max(abs(weight)))[0], 0.095, 0.005) << weight.name();
  EXPECT_NE(computed(parameters[0]), computed(parameters[4]));
}

TEST_F(Recurrent, CarriesStatesFromBatchToBatch) {
  const Recurrence layer = lstm(4);
  const Variables carried = {input("h", {f64, {"batch", 4}}), input("c", {f64, {"batch", 4}})};
  const ScanResult result = layer.run(x, carried);
  Executor executor{Program(Function({x, carried[0], carried[1]}, result.states))};
  const Value whole = tokens_of({5, 3});
  const auto part = [&](int64_t begin, int64_t end) {
    return Value::from_sequences({whole.sequence(0).slice(0, begin, end),
                                  whole.sequence(1).slice(0, std::min<int64_t>(begin, 3), std::min<int64_t>(end, 3))});
  };
  Values states = {Tensor::zeros(f64, {2, 4}), Tensor::zeros(f64, {2, 4})};
  for (const Value& batch : {part(0, 2), part(2, 4), part(4, 5)}) states = executor.run({batch, states[0], states[1]});
  EXPECT_THAT(all_numbers(states), is_near(all_numbers(evaluate(Function({x}, layer.run(x).states), {whole}))));
}

TEST_F(Recurrent, LearnsInitialStatesAndGivesFinalOnes) {
  const Recurrence layer = lstm(2, {.reverse = true, .final_only = true, .learns_initial_states = true});
  const Function final_state({x}, {layer(x)});
  EXPECT_EQ(final_state.trainable_parameters().size(), 6);
  final_state.find("initial_state_0").set_value(Tensor::from<double>({2}, {0.5, -1}));
  EXPECT_THAT(all_numbers(evaluate(final_state, {tokens_of({0})})), ElementsAre(0.5, -1));
  const Values batch = {tokens_of({2, 3})};
  EXPECT_THAT(all_numbers(evaluate(final_state, batch)),
              is_near(all_numbers(evaluate(Function({x}, {sequence::first(layer.run(x).outputs[0])}), batch))));
}

TEST_F(Recurrent, LeavesOneProductInEachLoopAndSortsOnce) {
  const Variable loss = sum(bidirectional(lstm(8))(cast(x, f32)));
  const Variables slopes = gradients(loss, Function({x}, {loss}).parameters());
  std::string lowered;
  const auto trace = [&](std::string_view pass, const std::string& graph) {
    if (pass == "share_subexpressions") lowered = graph;
  };
  const Program program(Function({x}, slopes), {.trace = trace});
  const auto occurrences = [&](std::string_view word) {
    int count = 0;
    for (size_t at = lowered.find(word); at != std::string::npos; at = lowered.find(word, at + 1)) ++count;
    return count;
  };
  EXPECT_EQ(occurrences("= scan("), 4);
  EXPECT_EQ(occurrences("= argsort("), 2);
  EXPECT_EQ(occurrences("= segment_ids("), 1);
  for (const auto& node : sorted_nodes(slopes)) {
    if (!node->is(op::scan)) continue;
    EXPECT_EQ(count_of(op::matmul, node->attributes.function("body").outputs()), 1);
  }
}

TEST_F(Recurrent, DropsOtherElementsAtEachStep) {
  const auto step = [](const Variables&, const Variables& states) {
    const Variable kept = transpose(dropout(transpose(states[0] * 0 + 1), 0.5)) + dropout(states[0] * 0 + 10, 0.5);
    return ScanResult{{kept}, {kept}};
  };
  const Function dropped({x}, scan({x}, {full({f64, {32}}, 0)}, step).outputs);
  const Tensor masks = Executor(Program(dropped, {.mode = Mode::training})).run({tokens_of({4, 3})})[0].data();
  std::set<Numbers> transposed;
  std::set<Numbers> plain;
  for (int64_t token = 0; token < 7; ++token) {
    const Variable row = constant(masks.slice(0, token, token + 1));
    transposed.insert(computed(remainder(row, 20)));
    plain.insert(computed(floor(row / 20)));
  }
  EXPECT_EQ(transposed.size(), 7);
  EXPECT_EQ(plain.size(), 7);
  EXPECT_THAT(all_numbers(evaluate(dropped, {tokens_of({2})})), testing::Each(11));
}

TEST_F(Recurrent, RejectsAStepThatMixesRows) {
  using Mix = Variable (*)(const Variable& h);
  for (const Mix mix : std::initializer_list<Mix>{
           [](const Variable& h) { return mean(h, {0}); },
           [](const Variable& h) { return slice(h, 0, 0, 1); },
           [](const Variable& h) { return flip(h, 0); },
           [](const Variable& h) { return matmul(h, matmul(transpose(h), h)); },
           [](const Variable& h) { return matmul(matmul(h, transpose(h)), h); },
           [](const Variable& h) { return unsqueeze(cast(arange(h.dim(0)), f64), 1); },
           [](const Variable& h) { return size_value(h.dim(0), f64); },
           [](const Variable& h) { return batch_norm()(h); },
           [](const Variable& h) { return softmax(h, 0); },
           [](const Variable& h) { return cumsum(h, 0); },
           [](const Variable& h) { return sort(h, 0); },
           [](const Variable& h) { return gather(h, argmax(h)); },
           [](const Variable& h) { return scatter_add(h, argmax(h), h); },
           [](const Variable& h) { return reshape(transpose(h), h.dims()); },
           [](const Variable& h) { return sum(reshape(concat({h, h}, 0), {h.dim(0), 2, 3}), {1}); },
           [](const Variable& h) { return gradients(sum(h), {h})[0] * mean(h); },
           [](const Variable& h) {
             return custom_gradient(
                 h, {h}, [](const auto&, const auto&, const Variable& dy) { return Variables{dy / max(dy)}; });
           },
       }) {
    EXPECT_THAT(error_of_step([&](const Variable& token, const Variable& h) { return token + mix(h); }),
                AllOf(HasSubstr("works across the rows of the step"), HasSubstr("recurrence_test.cpp")));
  }
}

TEST_F(Recurrent, ChecksTypes) {
  EXPECT_THAT(error_of_step([](const Variable& token, const Variable& h) { return concat({token, h}); }),
              HasSubstr("expected next states of [float64[scan.rows, 3]], got [float64[scan.rows, 6]]"));
  const auto nested = [&](const Variable& token, const Variable& h) {
    const auto inner = [&](const Variables&, const Variables& states) { return ScanResult{{}, {states[0] + h}}; };
    return token + sum(scan({x}, {full({f64, {3}}, 0)}, inner).states[0]);
  };
  EXPECT_THAT(error_of_step(nested), HasSubstr("belongs to the step of another scan"));
  EXPECT_ERROR(scan({}, {}, {}), "expected at least one input");
  EXPECT_ERROR(scan({x, input("y", sequence_of(f64, {}, "target"))}, {}, {}), "are unrelated");
  EXPECT_ERROR(scan({x}, {}, [&](const auto&, const auto&) { return ScanResult{{x}, {}}; }), "expected outputs of");
  EXPECT_ERROR(lstm(4)(floats({"batch", 3})), here() + ": expected the input to be sequences");
  EXPECT_ERROR(lstm(4)(sequence::positions(x)), "lstm " + here() + ": expected floating-point vectors");
  EXPECT_ERROR(lstm(0)(x), "expected a width of 1 to");
  EXPECT_ERROR(lstm(4).run(x, {full({f64, {4}}, 0)}), "expected 2 states, but got 1");
}

}  // namespace
}  // namespace weft::test
