#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <thread>

#include "weft/runtime/arena_layout.h"
#include "weft/tensor/storage.h"
#include "weft/tests/support/errors.h"
#include "weft/weft.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor floats(const std::vector<float>& values) { return Tensor::from<float>({std::ssize(values)}, values); }
Tensor indices(const std::vector<int64_t>& values) { return Tensor::from<int64_t>({std::ssize(values)}, values); }
std::vector<float> first_of(const Values& results) { return results.at(0).data().to_vector<float>(); }

// A small network that trains by plain gradient descent.
struct Descent {
  Variable x = input("x", {f32, {"batch", 2, 8, 8}});
  Variable labels = input("labels", {i64, {"batch"}});
  Variable loss = mean(cross_entropy(
      sequential({conv(4, 3), batch_norm(), relu, max_pool(2), flatten(), dropout(0.1), dense(3)})(x), labels));
  Function function{{x, labels}, {loss}};

  Program program() const {
    CompileOptions options{.mode = Mode::training};
    const Variables weights = function.trainable_parameters();
    const Variables slopes = gradients(loss, weights);
    for (size_t i = 0; i < weights.size(); ++i) options.updates.push_back({weights[i], weights[i] - 0.1 * slopes[i]});
    return Program(function, options);
  }

  static Values batch(int64_t size, double label = 1) {
    return {init::normal().make(f32, {size, 2, 8, 8}, 5), Tensor::full(i64, {size}, label)};
  }

  std::vector<std::vector<float>> state() const {
    std::vector<std::vector<float>> values;
    for (const Variable& parameter : function.parameters()) values.push_back(parameter.value().to_vector<float>());
    return values;
  }
};

TEST(Executor, KeepsResultsThatAreHeld) {
  const Variable x = input("x", {f32, {"n"}});
  Executor executor{Program(Function({x}, {x * 2}))};
  std::vector<Values> held;
  held.reserve(8);
  for (int i = 0; i < 8; ++i) held.push_back(executor.run({floats({static_cast<float>(i)})}));
  for (int i = 0; i < 8; ++i) EXPECT_THAT(first_of(held[i]), ElementsAre(2 * i));
}

TEST(Executor, AllocatesNothingInSteadyState) {
  const Descent descent;
  Executor executor(descent.program());
  const Values full = Descent::batch(16);
  const Values last = Descent::batch(5);
  Values results = executor.run(full);
  results = executor.run(last);
  const int64_t before = Storage::allocation_count();
  for (int step = 0; step < 10; ++step) results = executor.run(step % 3 == 0 ? last : full);
  EXPECT_EQ(Storage::allocation_count(), before);
}

TEST(Executor, LeavesParametersAloneWhenARunFails) {
  const Descent descent;
  Executor executor(descent.program());
  executor.run(Descent::batch(4));
  const auto before = descent.state();
  EXPECT_THAT(test::error_of([&] { executor.run(Descent::batch(4, 3)); }),
              AllOf(HasSubstr("cross_entropy"), HasSubstr("index 3 is outside [0, 3)")));
  EXPECT_EQ(descent.state(), before);
  executor.run(Descent::batch(4));
  EXPECT_NE(descent.state(), before);
}

// The reference kernel, which sorts the 16-bit floats, finds out only when it runs.
TEST(Executor, LeavesParametersAloneWhenTooFewAreSorted) {
  const Variable x = input("x", {f16, {"n"}});
  const Variable count = parameter("count", Tensor::full(f16, {}, 5));
  const Variable next = count + 1;
  Executor executor(Program(Function({x}, {top_k(x * next, 3).indices}), {.updates = {{count, next}}}));
  EXPECT_ERROR(executor.run({Tensor::zeros(f16, {2})}), "expected a count of 0 to 2");
  EXPECT_EQ(count.value().item(), 5);
  executor.run({Tensor::zeros(f16, {3})});
  EXPECT_EQ(count.value().item(), 6);
}

TEST(Executor, ComparesOffsetsThatStartAtOneAddress) {
  const Variable a = input("a", sequence_of(f32));
  const Variable b = input("b", sequence_of(f32));
  const std::vector<int64_t> memory = {0, 1, 2, 2, 2};
  const auto with_stride = [&](int64_t stride) {
    return Value::packed(floats({1, 2}), Tensor::wrap(memory.data(), {i64, {3}, {stride}}, Device::cpu(), true));
  };
  EXPECT_ERROR(evaluate(Function({a, b}, {a + b}), {with_stride(1), with_stride(2)}), "differ in length");
}

TEST(Executor, DoesNotChangeAValueThatIsHeld) {
  const Variable count = parameter("count", floats({0}));
  Executor executor(Program(Function({}, {count}), {.updates = {{count, count + 1}}}));
  EXPECT_THAT(first_of(executor.run({})), ElementsAre(0));
  const Tensor held = count.value();
  const Variable frozen = constant(held);
  EXPECT_THAT(first_of(executor.run({})), ElementsAre(1));
  EXPECT_EQ(held.item(), 1);
  EXPECT_EQ(frozen.value().item(), 1);
  EXPECT_EQ(count.value().item(), 2);
}

TEST(Executor, PacksWeightsAgainWhenTheyChange) {
  const Variable x = input("x", {f32, {1, 2}});
  const Variable weight = parameter("weight", Tensor::from<float>({2, 1}, {1, 2}));
  Executor reader{Program(Function({x}, {matmul(x, weight)}))};
  const Values ones = {Tensor::full(f32, {1, 2}, 1)};
  EXPECT_THAT(first_of(reader.run(ones)), ElementsAre(3));
  weight.set_value(Tensor::from<float>({2, 1}, {10, 20}));
  EXPECT_THAT(first_of(reader.run(ones)), ElementsAre(30));
  Executor(Program(Function(), {.updates = {{weight, weight * 2}}})).run({});
  EXPECT_THAT(first_of(reader.run(ones)), ElementsAre(60));
}

TEST(Executor, RefusesThePositionOfAnExtremeOfNothing) {
  const Variable x = input("x", {f32, {"rows", "n"}});
  Executor executor{Program(Function({x}, {argmax(x)}))};
  EXPECT_THAT(executor.run({Tensor::from<float>({1, 3}, {1, 5, 2})})[0].data().to_vector<int64_t>(), ElementsAre(1));
  EXPECT_EQ(executor.run({Tensor::zeros(f32, {0, 0})})[0].data().size(), 0);
  EXPECT_ERROR(executor.run({Tensor::zeros(f32, {2, 0})}), "index 0 is outside [0, 0)");
}

TEST(Executor, NamesWhatIsWrongWithItsInputs) {
  const Variable a = input("a", {f32, {"n"}});
  const Variable b = input("b", {f32, {"n"}});
  Executor executor{Program(Function({a, b}, {slice(a + b, 0, 0, 2)}))};
  const auto expect_refusal = [&](const Values& values, const std::string& cause) {
    EXPECT_ERROR((executor.run(values)), cause);
  };
  expect_refusal({floats({1})}, "each of 2 inputs, got 1");
  expect_refusal({floats({1, 2}), floats({1})}, "\"b\": expected float32[n], which is float32[2] here, got float32[1]");
  expect_refusal({floats({1}), indices({1})}, "got int64[1]");
  expect_refusal({floats({1}), floats({1})}, "with n = 1: positions 0 to 1 are not all within axis 0 of [1]");
  EXPECT_THAT(first_of(executor.run({floats({1, 2, 3}), floats({1, 1, 1})})), ElementsAre(2, 3));
}

TEST(Executor, RefusesMemoryThatCannotBeHad) {
  const Variable x = input("x", {f32, {"n"}});
  const Variable huge = exp(broadcast(x, {int64_t{1} << 50, "n"}) + cast(unsqueeze(arange(int64_t{1} << 50), 1), f32));
  EXPECT_ERROR((evaluate(Function({x}, {huge}), {floats({1, 2})})), "allocate");
}

TEST(Executor, RunsAsynchronouslyInOrder) {
  const Variable table = constant(floats({10, 20}));
  const Variable total = parameter("total", floats({0}));
  const Variable index = input("index", {i64, {1}});
  const Variable next = total + gather(table, index, 0);
  Executor executor(Program(Function({index}, {next}), {.updates = {{total, next}}}));
  const PendingRun first = executor.run_async({indices({0})});
  const PendingRun failing = executor.run_async({indices({2})});
  const PendingRun last = executor.run_async({indices({1})});
  EXPECT_THAT(first_of(last.wait()), ElementsAre(30));
  EXPECT_ERROR((failing.wait()), "index 2");
  EXPECT_THAT(first_of(first.wait()), ElementsAre(10));
}

TEST(Executor, OwnsItsRandomState) {
  const Program program(Function({}, {random_uniform({f32, {5}})}));
  Executor executor(program, {.seed = 1});
  const auto first = first_of(executor.run({}));
  const auto second = first_of(executor.run({}));
  EXPECT_NE(first, second);
  EXPECT_NE(first_of(Executor(program, {.seed = 2}).run({})), first);
  Executor resumed(program, {.seed = 1});
  resumed.set_run_count(1);
  EXPECT_EQ(first_of(resumed.run({})), second);
}

TEST(Executor, DrawsAnewForEachApplicationOfAFunction) {
  const Variable x = placeholder("x", {f32, {4}});
  const Function noisy({x}, {x + random_uniform(x.type())});
  const Variable zeros = full(x.type(), 0);
  EXPECT_GT(evaluate(sum(abs(noisy(zeros) - noisy(zeros)))).item(), 0);
}

TEST(Executor, SharesOneProgramAmongThreads) {
  const Descent descent;
  const Program program(descent.function);
  std::vector<std::vector<float>> losses(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(losses.size());
    for (auto& own : losses) {
      threads.emplace_back([&] {
        Executor executor(program, {.threads = 1});
        for (int64_t size = 1; size < 12; ++size) own.push_back(first_of(executor.run(Descent::batch(size)))[0]);
      });
    }
  }
  EXPECT_THAT(losses, testing::Each(losses[0]));
}

TEST(Executor, ProfilesEachKernel) {
  const Variable x = input("x", {f32, {4, 8}});
  Executor executor{Program(Function({x}, {relu(dense(16)(x))}))};
  executor.run({Tensor::zeros(f32, {4, 8})});
  executor.set_profiling(true);
  for (int i = 0; i < 3; ++i) executor.run({Tensor::zeros(f32, {4, 8})});
  const std::vector<KernelProfile> profile = executor.profile();
  ASSERT_EQ(profile.size(), 1);
  EXPECT_EQ(profile[0].kernel, "prepacked matmul + bias + relu");
  EXPECT_EQ(profile[0].calls, 3);
  EXPECT_EQ(profile[0].flops, 3 * 2 * 4 * 8 * 16);
}

TEST(Program, RefusesWhatCannotRun) {
  const Variable hole = placeholder("hole", {f32, {2}});
  EXPECT_ERROR((Program(Function({}, {exp(hole)}))), "\"hole\"");
  const Variable open = parameter("open", {f32, {Dim::open()}}, init::zeros());
  EXPECT_ERROR((Program(Function({}, {exp(open)}))), "settled");
  const Variable state = parameter("state", floats({1, 2}));
  EXPECT_ERROR((Program(Function(), {.updates = {{state, sum(state)}}})),
               "expected a next value of float32[2], got float32[]");
}

TEST(Program, HandlesAChainOf100000Nodes) {
  const Variable x = input("x", {f32, {"n"}});
  const Variable one = scalar(1);
  Variable y = x;
  for (int i = 0; i < 50'000; ++i) y = flip(y + one, 0);
  EXPECT_THAT(first_of(evaluate(Function({x}, {y}), {floats({0, 5})})), ElementsAre(50'000, 50'005));
}

TEST(Program, ConvolvesWithALongReachOverAnOpenLength) {
  const Variable x = input("x", {f32, {"batch", 2, "length"}});
  const Variable y = conv(x, constant(Tensor::full(f32, {2, 1, 3}, 1)), ConvOptions{.dilation = 256, .groups = 2});
  EXPECT_THAT(first_of(evaluate(Function({x}, {y}), {Tensor::full(f32, {1, 2, 513}, 1)})), ElementsAre(3, 3));
}

// The graph after each pass.
std::map<std::string, std::string> traced(const Function& function, CompileOptions options = {}) {
  std::map<std::string, std::string> graphs;
  options.trace = [&](std::string_view pass, const std::string& graph) { graphs[std::string(pass)] = graph; };
  const Program program(function, options);
  return graphs;
}

size_t count_of(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Passes, FoldSimplifyAndShare) {
  const Variable x = input("x", {f32, {"n", 3}});
  const Variable unit = exp(scalar(2) - 2);
  const auto graphs = traced(Function({x}, {tanh(x * unit) + tanh(transpose(transpose(x)))}));
  const std::string& graph = graphs.at("share_subexpressions");
  EXPECT_EQ(count_of(graph, "tanh("), 1) << graph;
  EXPECT_EQ(count_of(graph, "exp(") + count_of(graph, "multiply(") + count_of(graph, "transpose("), 0) << graph;
  EXPECT_EQ(count_of(graphs.at("fuse"), "fused("), 1);
}

TEST(Passes, KeepActivationsChannelsLastBothWays) {
  const Variable x = input("x", {f32, {"n", 4, 8, 8}});
  const Layer block =
      residual(sequential({conv(4, 3, {.padding = 1}), batch_norm(), relu, conv(4, 3, {.padding = 1})}));
  const Variable loss = sum(square(sequential({conv(4, 1), block, relu, max_pool(2), global_average_pool()})(x)));
  const Function step({x}, gradients(loss, Function({x}, {loss}).trainable_parameters()));
  const std::string graph = traced(step, {.mode = Mode::training}).at("share_subexpressions");
  EXPECT_EQ(count_of(graph, "transpose("), 1) << graph;
}

TEST(Passes, ReuseMemory) {
  const Variable x = input("x", {f32, {256, 256}});
  Variable y = x;
  for (int i = 0; i < 20; ++i) y = tanh(matmul(y, x));
  Executor executor{Program(Function({x}, {sum(y)}))};
  executor.run({Tensor::zeros(f32, {256, 256})});
  EXPECT_LT(executor.arena_bytes(), 6 * 256 * 256 * sizeof(float));
}

TEST(ArenaLayout, NeverOverlapsLiveBuffers) {
  std::mt19937 random(7);
  std::vector<Lifetime> lifetimes;
  for (size_t step = 0; lifetimes.size() < 400; step += random() % 2) {
    lifetimes.push_back({random() % 5000, step, step + random() % 12});
  }
  for (const size_t room : {100'000, 1'000'000}) {
    const ArenaLayout layout = lay_out_arena(lifetimes, room);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      ASSERT_LE(layout.offsets[i] + lifetimes[i].bytes, layout.bytes);
      ASSERT_EQ(layout.offsets[i] % arena_alignment, 0);
      for (size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(lifetimes[j].last_step < lifetimes[i].first_step ||
                    layout.offsets[j] + lifetimes[j].bytes <= layout.offsets[i] ||
                    layout.offsets[i] + lifetimes[i].bytes <= layout.offsets[j]);
      }
    }
    EXPECT_LT(layout.bytes, room);
  }
}

}  // namespace
}  // namespace weft
