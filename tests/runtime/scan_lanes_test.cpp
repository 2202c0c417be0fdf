// Scans with enough sequences for threads to take lanes of them.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

constexpr int64_t width = 5;

Value random_sequences(const Shape& lengths) {
  const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  return Value::from_tokens(random_tensor(f64, {tokens, width}, -1, 1, 1), lengths);
}

// The outputs, the final states, and the gradients of the input and the weight.
Function recurrence(bool reverse) {
  const Variable x = input("x", sequence_of(f64, {width}));
  const Variable weight = parameter("weight", random_tensor(f64, {width, width}, -1, 1, 2));
  const auto step = [&](const Variables& inputs, const Variables& states) {
    const Variable next = tanh(inputs[0] + matmul(states[0], weight) * states[1]);
    return ScanResult{{next}, {next, sigmoid(states[1] + sum(next, {1}, true))}};
  };
  const auto [outputs, states] = scan({x}, {full({f64, {width}}, 0), full({f64, {1}}, 0)}, step, {.reverse = reverse});
  const Variables slopes = gradients(sum(square(outputs[0])) + sum(states[1]), {x, weight});
  return {{x}, {outputs[0], states[0], states[1], slopes[0], slopes[1]}};
}

// How often the most frequent kernel runs.
int64_t most_calls(Executor& executor, const Value& input) {
  executor.set_profiling(true);
  executor.run({input});
  return std::ranges::max(executor.profile(), {}, &KernelProfile::calls).calls;
}

TEST(ScanLanes, GiveWhatOneThreadGives) {
  std::mt19937 random(1);
  for (const bool reverse : {false, true}) {
    const Program program(recurrence(reverse));
    Executor alone(program, {.threads = 1});
    for (const int threads : {2, 3, 4}) {
      Executor together(program, {.threads = threads});
      for (int round = 0; round < 6; ++round) {
        Shape lengths(30 + random() % 60);
        for (int64_t& length : lengths) length = static_cast<int64_t>(random() % 14);
        const Values expected = alone.run({random_sequences(lengths)});
        const Values results = together.run({random_sequences(lengths)});
        for (size_t i = 0; i < results.size(); ++i) {
          EXPECT_TRUE(is_close(results[i].data(), expected[i].data(), {.relative = 1e-12, .absolute = 1e-12})) << i;
        }
      }
    }
  }
}

TEST(ScanLanes, AreTakenOnlyIfTheyShareTheWorkEvenly) {
  Executor executor(Program(recurrence(false)), {.threads = 2});
  EXPECT_EQ(most_calls(executor, random_sequences(Shape(40, 10))), 2 * 10);
  EXPECT_EQ(most_calls(executor, random_sequences({300, 5, 5})), 300);
}

TEST(ScanLanes, ForgetTheStopOfAnEarlierRun) {
  Executor executor(Program(recurrence(false)), {.threads = 2});
  const std::stop_source stop;
  executor.run({random_sequences(Shape(40, 10))}, stop.get_token());
  stop.request_stop();
  EXPECT_EQ(most_calls(executor, random_sequences(Shape(400, 10))), 2 * 10);
}

TEST(ScanLanes, PassOnAnErrorAndRunAgain) {
  const Variable moves = input("moves", sequence_of(i64));
  const Variable table = constant(counting(i64, {100}));
  const auto step = [&](const Variables& inputs, const Variables& states) {
    return ScanResult{{}, {gather(table, states[0] + inputs[0])}};
  };
  Executor executor(Program(Function({moves}, scan({moves}, {full({i64, {}}, 0)}, step).states)), {.threads = 2});
  const Shape lengths(40, 10);
  std::vector<int64_t> ones(400, 1);
  for (const size_t token : {3, 397}) {
    ones[token] = 1000;
    EXPECT_ERROR(executor.run({Value::from_tokens(Tensor::from({400}, ones), lengths)}), "gather");
    ones[token] = 1;
    const Values sums = executor.run({Value::from_tokens(Tensor::from({400}, ones), lengths)});
    EXPECT_EQ(values_of(sums[0].data()), std::vector<double>(40, 10));
  }
}

}  // namespace
}  // namespace weft::test
