// Attention, the transformer layers, CTC and the metrics of sequences.

#include <cmath>
#include <map>
#include <numeric>

#include "weft/graph/alignment_primitives.h"
#include "weft/tensor/text.h"
#include "weft/tests/graph/graphs.h"
#include "weft/tests/graph/recorded_alignment.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/files.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Lengths = std::vector<int64_t>;

const Lengths lengths = {3, 1, 2};
const Lengths memory_lengths = {4, 2, 3};

int64_t total_of(const Lengths& counts) { return std::reduce(counts.begin(), counts.end()); }

Tensor wave(const Shape& shape, double pitch, DType dtype) {
  Numbers values(static_cast<size_t>(element_count(shape)));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(pitch * static_cast<double>((i + 1) * (i + 1)));
  return Tensor::from(shape, values).cast(dtype);
}

Value waves(const Lengths& counts, int64_t width, double pitch, DType dtype = f32) {
  return Value::from_tokens(wave({total_of(counts), width}, pitch, dtype), counts);
}

Value integers(const std::vector<Lengths>& sequences) {
  std::vector<Tensor> parts;
  parts.reserve(sequences.size());
  for (const Lengths& sequence : sequences) parts.push_back(Tensor::from({std::ssize(sequence)}, sequence));
  return Value::from_sequences(parts);
}

Variable tokens(const std::string& name, int64_t width, const std::string& axis = "time", DType dtype = f32) {
  return input(name, sequence_of(dtype, {width}, axis));
}

// `y` and its gradients. The last input is the seed.
Function with_gradients(Variables inputs, const Variable& y) {
  Variables xs = inputs;
  std::erase_if(xs, [](const Variable& x) { return !is_floating(x.dtype()); });
  inputs.push_back(input("seed", y.type()));
  Variables outputs = gradients({y}, {inputs.back()}, xs);
  outputs.insert(outputs.begin(), y);
  return {inputs, outputs};
}

void set_waves(const Function& function) {
  double pitch = 0;
  for (const Variable& weight : function.parameters()) {
    weight.set_value(wave(Bindings().evaluate(weight.dims()), 0.05 * ++pitch, weight.dtype()));
  }
}

class AgreesWithPyTorch : public testing::TestWithParam<DType> {
 protected:
  static void check(const Function& function, const Values& values, const recorded::Results& expected) {
    set_waves(function);
    const Values results = evaluate(function, values);
    ASSERT_EQ(results.size(), expected.size());
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_THAT(values_of(results[i].data()), is_near(expected[i], GetParam() == f64 ? 1e-9 : 2e-5))
          << "result " << i;
    }
  }

  static void check_attention(const Lengths& key_lengths, bool causal, const recorded::Results& expected) {
    const DType dtype = GetParam();
    const Variables in = {tokens("q", 4, "time", dtype), tokens("k", 4, "source", dtype),
                          tokens("v", 2, "source", dtype)};
    check(with_gradients(in, attention(in[0], in[1], in[2], {.heads = 2, .causal = causal})),
          {waves(lengths, 4, 0.1, dtype), waves(key_lengths, 4, 0.2, dtype), waves(key_lengths, 2, 0.3, dtype),
           waves(lengths, 2, 0.9, dtype)},
          expected);
  }
};

TEST_P(AgreesWithPyTorch, InCausalAttention) { check_attention(lengths, true, recorded::causal_attention); }
TEST_P(AgreesWithPyTorch, InCrossAttention) { check_attention(memory_lengths, false, recorded::cross_attention); }

TEST_P(AgreesWithPyTorch, InCtc) {
  const Variables in = {tokens("logits", 4, "time", GetParam()), input("labels", sequence_of(i64, {}, "labels"))};
  check(with_gradients(in, ctc_loss(in[0], in[1], {.blank = 2, .zero_infinity = true})),
        {waves({5, 2, 3, 2}, 4, 0.4, GetParam()), integers({{1, 1, 3}, {}, {0, 3, 0}, {1, 1}}),
         wave({4}, 0.9, GetParam())},
        recorded::ctc);
}

TEST_P(AgreesWithPyTorch, InAnEncoderLayer) {
  const Variable x = tokens("x", 4, "time", GetParam());
  check(with_gradients({x}, transformer_layer(2, {.hidden = 6})(x)),
        {waves(lengths, 4, 0.1, GetParam()), waves(lengths, 4, 0.9, GetParam())}, recorded::encoder);
}

TEST_P(AgreesWithPyTorch, InADecoderLayer) {
  const DType dtype = GetParam();
  const Variables in = {tokens("x", 4, "time", dtype), tokens("memory", 4, "source", dtype)};
  check(with_gradients(in, transformer_decoder_layer(2, {.hidden = 6})(in[1])(in[0])),
        {waves(lengths, 4, 0.1, dtype), waves(memory_lengths, 4, 0.2, dtype), waves(lengths, 4, 0.9, dtype)},
        recorded::decoder);
}

INSTANTIATE_TEST_SUITE_P(Floats, AgreesWithPyTorch, testing::Values(f32, f64),
                         [](const auto& info) { return std::string(to_string(info.param)); });

Value alone(const Value& batch, int64_t index) {
  return batch.is_sequence() ? Value::from_sequences({batch.sequence(index)}) : batch.data().slice(0, index, index + 1);
}

void expect_independent_sequences(const Function& function, const Values& batch) {
  Executor executor(Program(function), {.threads = 3});
  const Values together = executor.run(batch);
  for (int64_t index = batch[0].sequence_count(); index-- > 0;) {
    Values inputs;
    for (const Value& value : batch) inputs.push_back(alone(value, index));
    const Values results = executor.run(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(is_close(alone(together[i], index).data(), results[i].data(), {1e-5, 1e-5}))
          << "sequence " << index << ", result " << i;
    }
  }
}

TEST(Batches, EqualTheirSequencesInAttention) {
  const Lengths queries = {5, 0, 140, 3, 17, 0};
  const Lengths keys = {7, 4, 300, 0, 9, 0};
  const Variables in = {tokens("q", 24), tokens("k", 24, "source"), tokens("v", 6, "source")};
  for (const bool causal : {false, true}) {
    expect_independent_sequences(
        with_gradients(in, attention(in[0], in[1], in[2], {.heads = 3, .causal = causal})),
        {waves(queries, 24, 0.1), waves(keys, 24, 0.2), waves(keys, 6, 0.3), waves(queries, 6, 0.4)});
  }
}

TEST(Batches, EqualTheirSequencesInLayers) {
  const Variables in = {tokens("x", 8), tokens("memory", 6, "source")};
  const Variable memory = sequential({learned_positions(9), transformer_layer(3)})(in[1]);
  expect_independent_sequences(with_gradients(in, transformer_decoder_layer(2)(memory)(in[0])),
                               {waves({4, 0, 2, 5}, 8, 0.1), waves({9, 3, 0, 1}, 6, 0.2), waves({4, 0, 2, 5}, 8, 0.3)});
}

TEST(Batches, EqualTheirSequencesInCtcAndMetrics) {
  const Variables in = {tokens("logits", 5), input("labels", sequence_of(i64, {}, "labels"))};
  const Value logits = waves({40, 0, 2, 0, 90}, 5, 0.1);
  const Value labels = integers({{1, 2, 2, 4, 3}, {}, {3, 3}, {1}, {4, 4, 4, 1, 2, 1, 2, 3}});
  expect_independent_sequences(with_gradients(in, ctc_loss(in[0], in[1])), {logits, labels, wave({5}, 0.2, f32)});
  const Variable decoded = ctc_greedy_decode(in[0]);
  expect_independent_sequences({in, {decoded, edit_distance(decoded, in[1])}}, {logits, labels});
}

TEST(Attention, LinesCausalSequencesUpAtTheirEndsAndGivesZerosWithoutKeys) {
  const Variables in = {tokens("q", 1), tokens("v", 1, "source")};
  const Function means(in, {attention(in[0], in[1], in[1], {.causal = true, .scale = 0})});
  const Value values = Value::from_tokens(Tensor::from<float>({5, 1}, {2, 4, 9, 6, 8}), {3, 2, 0});
  EXPECT_THAT(values_of(evaluate(means, {waves({2, 3, 1}, 1, 0.1), values})[0].data()),
              is_near({3, 5, 0, 6, 7, 0}, 1e-6));
}

TEST(Attention, TakesPlainBatchesAndEmptyOnes) {
  const Layer layer = sequential({learned_positions(5), transformer_layer(2, {.causal = true})});
  const Variable packed = tokens("x", 4);
  const Variable plain = floats({"batch", "length", 4});
  const Function on_packed = with_gradients({packed}, layer(packed));
  const Value x = waves({3, 3}, 4, 0.1);
  EXPECT_TRUE(is_close(evaluate({{plain}, {layer(plain)}}, {x.data().reshape({2, 3, 4})})[0].data().reshape({6, 4}),
                       evaluate(on_packed, {x, x})[0].data(), {1e-5, 1e-5}));
  EXPECT_EQ(evaluate(on_packed, {waves({}, 4, 0), waves({}, 4, 0)})[1].data().shape(), (Shape{0, 4}));
  EXPECT_ERROR(evaluate(on_packed, {waves({6}, 4, 0), waves({6}, 4, 0)}), "index 5 is outside [0, 5)");
}

TEST(Attention, KeepsNanWithinItsSequence) {
  const Variable x = tokens("x", 4);
  const Value value = waves(lengths, 4, 0.1);
  value.sequence(1).data<float>()[0] = std::nanf("");
  for (const Value& result : evaluate(with_gradients({x}, attention(x, x, x)), {value, waves(lengths, 4, 0.2)})) {
    EXPECT_THAT(values_of(result.sequence(1)), Each(testing::IsNan()));
    for (const int64_t other : {0, 2})
      EXPECT_THAT(values_of(result.sequence(other)), Each(testing::Not(testing::IsNan())));
  }
}

TEST(Attention, NeedsMemoryLinearInLengthAndGivesTheSameBitsOnAnyThreads) {
  const Variable x = tokens("x", 8);
  const Program program(with_gradients({x}, attention(x, x, x, {.causal = true})));
  const Value value = waves({3000}, 8, 0.1);
  Executor one(program, {.threads = 1});
  EXPECT_TRUE(
      is_close(Executor(program, {.threads = 4}).run({value, value})[1].data(), one.run({value, value})[1].data()));
  EXPECT_LT(one.arena_bytes(), 16 * value.data().byte_size());
}

TEST(Attention, RejectsWhatDoesNotFit) {
  const Variable x = tokens("x", 6);
  const Variable other = tokens("other", 6, "source");
  EXPECT_ERROR(attention(x, x, x, {.heads = 4}), here() + ": expected the queries to have a fixed width that 4 heads");
  EXPECT_ERROR(attention(x, x, x, {.heads = 0}), "0 heads");
  EXPECT_ERROR(attention(x, x, x, {.scale = HUGE_VAL}), "expected a finite scale");
  EXPECT_ERROR(attention(x, x, other), "the sequence axes \"time\" and \"source\" are unrelated");
  EXPECT_ERROR(attention(x, tokens("k", 3), x), "expected the keys to be");
  EXPECT_ERROR(attention(floats({5, 6}), x, x), "packed [tokens, width] or plain [batch, time, width]");
  EXPECT_ERROR(attention(floats({2, 5, 6}), floats({3, 5, 6}), floats({3, 5, 6})), "as many sequences on both sides");
  EXPECT_ERROR(transformer_layer(4)(x), "self_attention " + here());
}

TEST(Attention, ChecksItsOffsetsInTheRun) {
  for (const DType dtype : {f32, f64}) {
    const Variable x = constant(wave({3, 1, 2}, 0.1, dtype));
    for (const Numbers& offsets : {Numbers{0, 2, 4}, Numbers{0, 4, 3}, Numbers{-1, 2, 3}}) {
      const Variables inputs = {x, x, x, numbers({3}, {0, 1, 3}, i64), numbers({3}, offsets, i64)};
      EXPECT_ERROR(evaluate(apply(op::attention, inputs, {{"scale", 1.0}, {"causal", int64_t{0}}})), "offset");
    }
  }
}

TEST(TransformerLayers, NameAndShareTheirParameters) {
  const Variable x = tokens("x", 8);
  const Variables memories = {tokens("a", 6, "a"), tokens("b", 6, "b")};
  const CrossLayer decoder = transformer_decoder_layer(2);
  const Variable first = named("block", decoder(memories[0]))(x);
  const Variable y = decoder(memories[1])(first);
  std::vector<std::string> weights;
  for (const Variable& weight : Function({x, memories[0], memories[1]}, {y}).parameters()) {
    if (weight.name().ends_with("weight")) weights.push_back(text("{} {}", weight.name(), weight.dims()));
  }
  EXPECT_THAT(weights,
              ElementsAre("block.attention_norm.weight [8]", "block.attention.qkv.weight [8, 24]",
                          "block.attention.output.weight [8, 8]", "block.cross_attention_norm.weight [8]",
                          "block.cross_attention.query.weight [8, 8]", "block.cross_attention.key_value.weight [6, 16]",
                          "block.cross_attention.output.weight [8, 8]", "block.feed_forward_norm.weight [8]",
                          "block.feed_forward.hidden.weight [8, 32]", "block.feed_forward.output.weight [32, 8]"));
}

TEST(TransformerLayers, DropOutOnlyInTraining) {
  const Variable x = tokens("x", 4);
  const auto result = [&](double rate, Mode mode) {
    const Function function({x}, {transformer_layer(2, {.dropout = rate})(x)});
    set_waves(function);
    return Executor(Program(function, {.mode = mode})).run({waves(lengths, 4, 0.1)})[0].data();
  };
  EXPECT_TRUE(is_close(result(0.5, Mode::evaluation), result(0, Mode::training)));
  EXPECT_FALSE(is_close(result(0.5, Mode::training), result(0, Mode::training), {1e-3, 1e-3}));
}

TEST(TransformerLayers, RunWithoutCopies) {
  const Variable x = tokens("x", 64);
  const Variable loss = sum(square(transformer_layer(4)(x)));
  const Function step({x}, gradients(loss, Function({x}, {loss}).parameters()));
  EXPECT_THAT(to_string(Program(step)), testing::Not(HasSubstr("copy")));
}

TEST(Alignment, SavesAndLoads) {
  const TemporaryFolder folder;
  const Variables in = {tokens("x", 4), input("labels", sequence_of(i64, {}, "labels"))};
  const Variable logits = transformer_layer(2, {.causal = true})(in[0]);
  const Function function(in, {ctc_loss(logits, in[1]), edit_distance(ctc_greedy_decode(logits), in[1])});
  save(function, folder / "model.weft");
  const Values batch = {waves(lengths, 4, 0.1), integers({{1, 3}, {2}, {}})};
  const Values loaded = evaluate(load(folder / "model.weft"), batch);
  const Values original = evaluate(function, batch);
  for (const size_t i : {0, 1}) EXPECT_TRUE(is_close(loaded[i].data(), original[i].data()));
}

class Ctc : public testing::Test {
 protected:
  Variable logits = tokens("logits", 3, "time", f64);
  Variable labels = input("labels", sequence_of(i64, {}, "labels"));
  Function loss = with_gradients({logits, labels}, ctc_loss(logits, labels));
};

TEST_F(Ctc, SumsEveryPath) {
  constexpr int64_t frames = 5;
  const Value scores = waves({frames}, 3, 0.7, f64);
  const Numbers probabilities = computed(softmax(constant(scores.data())));
  std::map<Lengths, double> totals;
  for (int64_t path = 0; path < 243; ++path) {
    Lengths spelled;
    double probability = 1;
    for (int64_t frame = 0, rest = path, previous = 0; frame < frames; ++frame, previous = rest % 3, rest /= 3) {
      probability *= probabilities[frame * 3 + rest % 3];
      if (rest % 3 != 0 && rest % 3 != previous) spelled.push_back(rest % 3);
    }
    totals[spelled] += probability;
  }
  Executor executor{Program(loss)};
  for (const auto& [spelled, total] : totals) {
    EXPECT_NEAR(executor.run({scores, integers({spelled}), wave({1}, 1, f64)})[0].data().item(), -std::log(total),
                1e-12);
  }
}

TEST_F(Ctc, HasTheGradientOfFiniteDifferences) {
  constexpr double step = 1e-6;
  const Values batch = {waves({7, 4}, 3, 0.3, f64), integers({{1, 1, 2}, {2}}), Tensor::full(f64, {2}, 1)};
  Executor executor{Program(loss)};
  const Numbers claimed = values_of(executor.run(batch)[1].data());
  for (size_t i = 0; i < claimed.size(); ++i) {
    const auto total_after = [&](double change) {
      batch[0].data().data<double>()[i] += change;
      const Numbers losses = values_of(executor.run(batch)[0].data());
      return losses[0] + losses[1];
    };
    const double ahead = total_after(step);
    EXPECT_NEAR(claimed[i], (ahead - total_after(-2 * step)) / (2 * step), 1e-8);
    total_after(step);
  }
}

TEST_F(Ctc, DefinesImpossibleAndEmptyAlignments) {
  const Values results =
      evaluate(loss, {waves({2, 0, 0}, 3, 0.3, f64), integers({{1, 1}, {2}, {}}), wave({3}, 1, f64)});
  EXPECT_THAT(values_of(results[0].data()), ElementsAre(HUGE_VAL, HUGE_VAL, 0));
  EXPECT_THAT(values_of(results[1].data()), Each(0));
}

TEST_F(Ctc, DoesNotUnderflow) {
  const Value uniform = Value::from_tokens(Tensor::zeros(f64, {5000, 3}), {5000});
  const double paths = 5000. * 5001 / 2;
  EXPECT_NEAR(evaluate(loss, {uniform, integers({{1}}), wave({1}, 1, f64)})[0].data().item(),
              5000 * std::log(3) - std::log(paths), 1e-7);
}

TEST_F(Ctc, RejectsWhatItCannotDo) {
  EXPECT_ERROR(evaluate(loss, {waves({2}, 3, 1, f64), integers({{0}}), wave({1}, 1, f64)}), "label 0 is the blank");
  EXPECT_ERROR(evaluate(loss, {waves({2}, 3, 1, f64), integers({{3}}), wave({1}, 1, f64)}),
               "label 3 is outside [0, 3)");
  EXPECT_ERROR(ctc_loss(logits, labels, {.blank = 3}), here() + ": expected a blank in [0, 3), but got 3");
  EXPECT_ERROR(ctc_loss(logits, logits), "expected the labels to have one integer for each token");
  EXPECT_ERROR(ctc_loss(floats({4, 3}), labels), "expected the logits to be sequences");
  EXPECT_ERROR(gradients(sum(square(loss.outputs()[1])), {logits}), "no second derivative");
}

TEST(SequenceMetrics, DecodeGreedily) {
  const Variable best = input("best", sequence_of(i64));
  const Value decoded = evaluate({{best}, {ctc_greedy_decode(one_hot(best, 3), 1)}},
                                 {integers({{0, 0, 1, 0, 2, 2}, {2, 1}, {}, {1, 1}})})[0];
  EXPECT_THAT(values_of(decoded.data()), ElementsAre(0, 0, 2, 2));
  EXPECT_THAT(decoded.lengths(), ElementsAre(3, 1, 0, 0));
}

TEST(SequenceMetrics, CountEdits) {
  const Variables in = {input("a", sequence_of(i64)), input("b", sequence_of(i64, {}, "other"))};
  const Value a = integers({{'k', 'i', 't', 't', 'e', 'n'}, {}, {1, 2}, {1, 2}, {}, {7, 8, 9}});
  const Value b = integers({{'s', 'i', 't', 't', 'i', 'n', 'g'}, {1, 2, 3}, {}, {2, 1}, {}, {7, 8, 9}});
  EXPECT_THAT(values_of(evaluate({in, {edit_distance(in[0], in[1])}}, {a, b})[0].data()),
              ElementsAre(3, 3, 2, 2, 0, 0));
}

TEST(SequenceMetrics, CountTokensAndWholeSequences) {
  const Variables in = {input("guess", sequence_of(i64)), input("label", sequence_of(i64))};
  const Variable logits = one_hot(in[0], 3);
  const Values results =
      evaluate({in, {accuracy(logits, in[1]), is_sequence_correct(logits, in[1]), sequence_accuracy(logits, in[1])}},
               {integers({{0, 1, 2, 2}, {1, 1, 0}, {}, {2}}), integers({{0, 1, 2, 2}, {1, 2, 0}, {}, {0}})});
  EXPECT_EQ(results[0].data().item(), 0.75);
  EXPECT_THAT(values_of(results[1].data()), ElementsAre(1, 0, 1, 0));
  EXPECT_EQ(results[2].data().item(), 0.5);
}

}  // namespace
}  // namespace weft::test
