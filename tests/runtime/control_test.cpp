// Programs in which data decides what runs: branches, loops, decoders and long sequences.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "weft/tensor/storage.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/operator_graph.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

Value random_words(const Shape& lengths, int64_t vocabulary, uint64_t seed) {
  const int64_t count = std::reduce(lengths.begin(), lengths.end());
  return Value::from_tokens(random_tensor(i64, {count}, 0, static_cast<double>(vocabulary), seed), lengths);
}

TEST(Cond, RunsOnlyTheChosenBranch) {
  const Variable index = input("index", {i64, {}});
  const Variable table = constant(Tensor::from<float>({2}, {10, 20}));
  const Variables found = cond(
      index < 2, {index}, [&](const Variables& i) { return Variables{gather(table, i[0])}; },
      [](const Variables&) { return Variables{scalar(-1)}; });
  Executor executor{Program(Function({index}, found))};
  std::vector<double> results;
  for (const int64_t i : {1, 5, 0}) results.push_back(executor.run({Tensor::scalar(i)})[0].data().item());
  EXPECT_THAT(results, ElementsAre(20, -1, 10));
  EXPECT_ERROR(executor.run({Tensor::scalar<int64_t>(-3)}), "index -3 is outside");
  EXPECT_EQ(executor.run({Tensor::scalar<int64_t>(1)})[0].data().item(), 20);
}

TEST(WhileLoop, EndsWhenTheDataSaysSo) {
  const Variable start = input("start", {i64, {}});
  const Variables collatz = while_loop(
      {start, scalar(0, i64)}, [](const Variables& s) { return s[0] > 1; },
      [](const Variables& s) {
        return Variables{where(equal(remainder(s[0], 2), 0), s[0] / 2, s[0] * 3 + 1), s[1] + 1};
      });
  Executor executor{Program(Function({start}, {collatz[1]}))};
  std::vector<double> steps;
  for (const int64_t n : {27, 1, 6}) steps.push_back(executor.run({Tensor::scalar(n)})[0].data().item());
  EXPECT_THAT(steps, ElementsAre(111, 0, 8));
}

TEST(WhileLoop, DrawsNewNumbersInEachRound) {
  // Three rounds, each of which shifts the first state along and appends to it.
  const auto collect = [](const Variable& start, const Layer& append) {
    return while_loop(
        {start, scalar(0)}, [](const Variables& s) { return s[1] < 3; },
        [&](const Variables& s) { return Variables{append(s[0]), s[1] + 1}; })[0];
  };
  const Variable outside = random_uniform({f32, {1}});
  const Layer draw = [&](const Variable& row) {
    return concat({slice(row, 0, 2, 18), outside, random_uniform({f32, {1}})});
  };
  const std::vector<double> drawn =
      values_of(evaluate(collect(full({f32, {18}}, 0), [&](const Variable& row) { return collect(row, draw); })));
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 10);
  EXPECT_EQ(std::ranges::count(drawn, drawn[0]), 9);
}

TEST(WhileLoop, KeepsStatesApartThatSwapOrStartAsOne) {
  const Variable x = input("x", {f32, {2, 2}});
  const Variables ends = while_loop(
      {x, x, x, scalar(0)}, [](const Variables& s) { return s[3] < 3; },
      [&](const Variables& s) { return Variables{s[1] + x, s[0], transpose(s[2]) + s[0], s[3] + 1}; });
  const Values results = evaluate(Function({x}, ends), {Tensor::from<float>({2, 2}, {1, 2, 3, 4})});
  EXPECT_THAT(values_of(results[0].data()), ElementsAre(3, 6, 9, 12));
  EXPECT_THAT(values_of(results[1].data()), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(values_of(results[2].data()), ElementsAre(6, 15, 15, 24));
}

// The running sum of the tokens that dropout leaves.
Function noisy_recurrence() {
  const Variable x = input("x", sequence_of(f32, {8}));
  const auto step = [](const Variables& tokens, const Variables& states) {
    const Variable next = dropout(states[0] + tokens[0], 0.5);
    return ScanResult{{next}, {next}};
  };
  return {{x}, scan({x}, {full({f32, {8}}, 0)}, step).outputs};
}

double in_training(const Variable& x, const Variable& result) {
  Executor executor(Program(Function({x}, {result}), {.mode = Mode::training}));
  return executor.run({Value::from_tokens(Tensor::full(f32, {3, 8}, 1), {3})})[0].data().item();
}

TEST(Control, DrawsAnewInABodyForEachApplicationOfAFunction) {
  const Function noisy = noisy_recurrence();
  const Variable& x = noisy.inputs()[0];
  EXPECT_GT(in_training(x, sum(abs(noisy(x) - noisy(x)))), 0);

  const Variable start = placeholder("start", {f32, {}});
  const auto step = [](const Variables& s) { return Variables{s[0] + random_uniform({f32, {}}), s[1] + 1}; };
  const Function walk({start}, {while_loop({start, scalar(0)}, [](const Variables& s) { return s[1] < 3; }, step)[0]});
  EXPECT_NE(evaluate(walk(scalar(0)) - walk(scalar(0))).item(), 0);
}

TEST(Control, KeepsTheDrawsOfAnAppliedGradientWithThoseOfItsValue) {
  const Function noisy = noisy_recurrence();
  const Variable& x = noisy.inputs()[0];
  const Variable total = sum(noisy.output());
  // The total is linear in x.
  const Function gap({x}, {total - sum(gradients(total, {x})[0] * x)});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(in_training(x, gap(x)), 0);
}

TEST(Control, KeepsAFrozenBodyInEvaluationMode) {
  const Function frozen = noisy_recurrence().clone(Cloning::freeze);
  EXPECT_EQ(in_training(frozen.inputs()[0], sum(frozen.output())), 8 * (1 + 2 + 3));
}

TEST(Sequences, JoinWhatWasComputedBeforeDataDecidedASize) {
  const Variable x = input("x", sequence_of(f32));
  const Variable y = x * x;
  const Variable kept = sequence::filter(y, y > 2);
  const Values tokens = {Value::from_tokens(Tensor::from<float>({3}, {1, 2, 3}), {2, 1})};
  const auto result_of = [&](const Variable& z) { return values_of(evaluate(Function({x}, {z}), tokens)[0].data()); };
  EXPECT_THAT(result_of(concat({y, kept})), ElementsAre(1, 4, 9, 4, 9));
  EXPECT_THAT(result_of(sequence::concat({kept, y})), ElementsAre(4, 1, 4, 9, 9));
}

TEST(Control, RejectsWhatABodyCannotDo) {
  const Variable x = input("x", sequence_of(f32, {2}));
  const Variable holds = sum(x) > 0;
  const BodyFunction same = [](const Variables& a) { return a; };
  const auto is_small = [](const Variables& s) { return sum(s[0]) < 1; };
  const auto loop = [&](const Layer& next) {
    return while_loop({x}, is_small, [&](const Variables& s) { return Variables{next(s[0])}; });
  };
  EXPECT_ERROR(cond(x > 0, {x}, same, same), "expected a bool scalar");
  EXPECT_ERROR(cond(holds, {x}, same, [](const Variables& a) { return Variables{sum(a[0])}; }), "the second branch");
  EXPECT_ERROR(loop(dense(3)), "expected next states of");
  EXPECT_ERROR(loop(batch_norm()), "updates a Parameter, which a body cannot");
  EXPECT_ERROR(loop([](const Variable& s) { return s + sum(sequence::filter(s, sum(s, {1}) > 0)); }),
               "lets data decide a size");
  EXPECT_ERROR(gradients(sum(loop(exp)[0]), {x}), "has no gradient");
}

constexpr int64_t vocabulary = 6;
constexpr int64_t end_word = 0;
constexpr int64_t max_words = 7;
constexpr int64_t width = 8;

// An untrained encoder and decoder, with weights large enough to have opinions.
struct Translator {
  Translator() {
    uint64_t seed = 0;
    for (const Variable& weight : Function({source}, next(context, argmax(context))).parameters()) {
      weight.set_value(random_tensor(f64, weight.value().shape(), -1, 1, ++seed));
    }
  }

  // The next state, and the log-probabilities of the next word.
  Variables next(const Variable& state, const Variable& word) const {
    const Variable after = cell.step(embed(word), {state})[0];
    return {after, log_softmax(project(after))};
  }

  Variable source = input("source", sequence_of(i64));
  Layer embed = embedding(vocabulary, 4, {.dtype = f64});
  Variable context = gru(width, {.final_only = true})(embed(source));
  Cell cell = gru_cell(width);
  Layer project = dense(vocabulary);
};

Variable goes_on(const Variable& step, const Variable& is_done) {
  return logical_and(step < max_words, logical_not(min(is_done)));
}

// The words of each sequence, up to its end word.
Variable greedy(const Translator& model) {
  enum : uint8_t { step, state, word, is_done, words };
  const Variables found = while_loop(
      {scalar(0, i64), model.context, full({i64, {"batch"}}, end_word), full({boolean, {"batch"}}, 0),
       full({i64, {"batch", max_words}}, end_word)},
      [](const Variables& s) { return goes_on(s[step], s[is_done]); },
      [&](const Variables& s) {
        const Variables next = model.next(s[state], s[word]);
        const Variable best = where(s[is_done], end_word, argmax(next[1]));
        return Variables{s[step] + 1, next[0], best, equal(best, end_word),
                         where(equal(arange(max_words), s[step]), unsqueeze(best, 1), s[words])};
      });
  return sequence::pack(found[words], sum(cast(not_equal(found[words], end_word), i64), {1}));
}

// The words [batch, beams, max_words] and their scores [batch, beams], best first.
Variables beam_search(const Translator& model, int64_t beams) {
  enum : uint8_t { step, state, word, is_done, words, scores };
  const Dim batch = "batch";
  const Variable impossible = scalar(-HUGE_VAL, f64);
  const Variables found = while_loop(
      {scalar(0, i64), broadcast(unsqueeze(model.context, 1), {batch, beams, width}),
       full({i64, {batch, beams}}, end_word), full({boolean, {batch, beams}}, 0),
       full({i64, {batch, beams, max_words}}, end_word),
       broadcast(where(equal(arange(beams), 0), 0, impossible), {batch, beams})},
      [](const Variables& s) { return goes_on(s[step], s[is_done]); },
      [&](const Variables& s) {
        const Variables next = model.next(reshape(s[state], {-1, width}), reshape(s[word], {-1}));
        const Variable gains =
            where(unsqueeze(s[is_done], 2), where(equal(arange(vocabulary), end_word), 0, impossible),
                  reshape(next[1], {batch, beams, vocabulary}));
        const TopK best = top_k(flatten(unsqueeze(s[scores], 2) + gains), beams);
        const Variable parent = unsqueeze(best.indices / vocabulary, 2);
        const Variable chosen = remainder(best.indices, vocabulary);
        return Variables{
            s[step] + 1,
            take_along_axis(reshape(next[0], s[state].dims()), parent, 1),
            chosen,
            equal(chosen, end_word),
            where(equal(arange(max_words), s[step]), unsqueeze(chosen, 2), take_along_axis(s[words], parent, 1)),
            best.values};
      });
  return {found[words], found[scores]};
}

struct Hypothesis {
  Tensor state;
  std::vector<int64_t> words;
  double score = 0;
};

// The same search in C++, for one sequence.
std::vector<Hypothesis> search_on_host(const Translator& model, const Tensor& source, size_t beams) {
  const Variables inputs = {input("state", {f64, {1, width}}), input("word", {i64, {1}})};
  Executor advance{Program(Function(inputs, model.next(inputs[0], inputs[1])))};
  std::vector<Hypothesis> best = {
      {evaluate(Function({model.source}, {model.context}), {Value::from_sequences({source})})[0].data()}};
  for (int64_t step = 0; step < max_words; ++step) {
    std::vector<Hypothesis> candidates;
    for (const Hypothesis& parent : best) {
      const int64_t last = step == 0 ? end_word : parent.words.back();
      const bool is_done = step > 0 && last == end_word;
      const Values next = advance.run({parent.state, Tensor::from<int64_t>({1}, {last})});
      for (int64_t word = 0; word < (is_done ? 1 : vocabulary); ++word) {
        const double gain = is_done ? 0 : next[1].data().data<const double>()[word];
        candidates.push_back({next[0].data(), parent.words, parent.score + gain});
        candidates.back().words.push_back(word);
      }
    }
    std::ranges::stable_sort(candidates, std::greater(), &Hypothesis::score);
    best.assign(candidates.begin(), candidates.begin() + static_cast<ptrdiff_t>(beams));
  }
  return best;
}

TEST(Decoding, GreedyAsAGraphEqualsALoopOnTheHost) {
  const Translator model;
  const Value sources = random_words({3, 0, 5, 1, 2, 4, 2, 6, 3, 3}, vocabulary, 1);
  const Value decoded = evaluate(Function({model.source}, {greedy(model)}), {sources})[0];
  for (int64_t i = 0; i < sources.sequence_count(); ++i) {
    std::vector<int64_t> expected = search_on_host(model, sources.sequence(i), 1)[0].words;
    std::erase(expected, end_word);
    EXPECT_EQ(decoded.sequence(i).to_vector<int64_t>(), expected) << "sequence " << i;
  }
  const std::vector<int64_t> lengths = decoded.lengths();
  EXPECT_GT(std::set(lengths.begin(), lengths.end()).size(), 1) << "the sequences should end at different steps";
}

TEST(Decoding, BeamSearchAsAGraphEqualsALoopOnTheHost) {
  const Translator model;
  const Value sources = random_words({3, 0, 5, 1, 2}, vocabulary, 1);
  const Values found = evaluate(Function({model.source}, beam_search(model, 3)), {sources});
  std::vector<int64_t> words;
  std::vector<double> scores;
  for (int64_t i = 0; i < sources.sequence_count(); ++i) {
    for (const Hypothesis& hypothesis : search_on_host(model, sources.sequence(i), 3)) {
      words.insert(words.end(), hypothesis.words.begin(), hypothesis.words.end());
      scores.push_back(hypothesis.score);
    }
  }
  EXPECT_EQ(found[0].data().to_vector<int64_t>(), words);
  EXPECT_THAT(values_of(found[1].data()), testing::Pointwise(testing::DoubleNear(1e-12), scores));
}

// Loaded scans must also have the gradients of the saved ones.
TEST(Control, SurvivesSavingAndLoading) {
  const TemporaryFolder folder;
  for (const auto family :
       {sorting_cases, sequence_cases, new_axis_cases, scan_cases, scan_step_cases, control_cases}) {
    for (const OperatorCase& entry : family()) {
      SCOPED_TRACE(entry.name);
      const OperatorGraph graph(entry, f64);
      const Function saved(graph.inputs(), graph.outputs);
      save(saved, folder / "model.weft");
      Values inputs;
      for (const auto& feed : graph.feeds) inputs.push_back(feed.second);
      const auto results_of = [&](const Function& function) {
        Variables outputs = function.outputs();
        const Variable& x = function.inputs()[0];
        if (entry.expect.gradients != Gradients::none && outputs[0].dtype() == f64 && x.dtype() == f64) {
          outputs.push_back(gradients(sum(sin(outputs[0])), {x})[0]);
        }
        return Executor(Program({function.inputs(), outputs}, {.mode = entry.expect.mode})).run(inputs);
      };
      const Values expected = results_of(saved);
      const Values actual = results_of(load(folder / "model.weft"));
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(is_close(actual[i].data(), expected[i].data()));
        EXPECT_EQ(actual[i].is_sequence(), expected[i].is_sequence());
      }
    }
  }
}

// Learns to give each word's predecessor, which only a recurrence can know.
struct Tagger {
  explicit Tagger(const Layer& layer)
      : trainer(mean(cross_entropy(sequential({embedding(4, 8), layer, dense(4)})(words), sequence::past_value(words))),
                adam({.rate = 0.03})) {}

  double step(const Shape& lengths, uint64_t seed) {
    return trainer.step({{"word", random_words(lengths, 4, seed)}}).item();
  }

  Variable words = input("word", sequence_of(i64));
  Trainer trainer;
};

TEST(Sequences, TrainInFlatMemoryWhileShapesChange) {
  Tagger tagger(bidirectional(lstm(8)));
  EXPECT_GT(tagger.step(Shape(12, 16), 0), 1);
  const size_t bytes = tagger.trainer.executor().arena_bytes();
  std::mt19937 random(1);
  int64_t allocations = 0;
  double loss = 0;
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    Shape lengths(4 + random() % 8);
    for (int64_t& length : lengths) length = static_cast<int64_t>(random() % 16);
    const Batch batch = {{"word", random_words(lengths, 4, seed)}};
    const int64_t before = Storage::allocation_count();
    loss = tagger.trainer.step(batch).item();
    allocations += seed > 5 ? Storage::allocation_count() - before : 0;
  }
  EXPECT_LT(loss, 0.05);
  EXPECT_EQ(allocations, 0);
  EXPECT_EQ(tagger.trainer.executor().arena_bytes(), bytes);
}

TEST(Sequences, TrainOnAHundredThousandStepsInLinearMemory) {
  Tagger tagger(lstm(4));
  tagger.step({10'000}, 1);
  const size_t bytes = tagger.trainer.executor().arena_bytes();
  const double loss = tagger.step({100'000}, 2);
  EXPECT_LT(tagger.step({100'000}, 2), loss);
  EXPECT_LT(tagger.trainer.executor().arena_bytes(), 12 * bytes);
}

}  // namespace
}  // namespace weft::test
