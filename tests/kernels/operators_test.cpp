// What the table of operator cases drives.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/views.h"
#include "weft/tests/support/backend_check.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/operator_graph.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

bool machine_has([[maybe_unused]] std::string_view instruction_set) {
#ifdef __x86_64__
  if (instruction_set == "avx2") return __builtin_cpu_supports("avx2");
  if (instruction_set == "avx512") return __builtin_cpu_supports("avx512vl");
#endif
  return instruction_set == "baseline";
}

class CpuOperator : public testing::TestWithParam<OperatorCase> {
  void SetUp() override {
    const char* limit = std::getenv("WEFT_CPU_ISA");
    if (limit != nullptr && !machine_has(limit)) GTEST_SKIP() << "this machine has no " << limit;
  }
};

// Three threads split work unevenly, and on any machine.
TEST_P(CpuOperator, MatchesReference) { expect_matches_reference(GetParam(), {}, {.threads = 3, .seed = 7}); }

INSTANTIATE_TEST_SUITE_P(Table, CpuOperator, testing::ValuesIn(operator_cases()), testing::PrintToStringParamName());

// Large enough that the image between the two outgrows any second-level cache, so they become one kernel.
TEST(CpuConvolution, PointwiseThenDepthwiseMatchesReference) {
  const auto stored = [](const Shape& shape) { return constant(random_tensor(f32, shape, -1, 1, shape.size())); };
  const Variable x = input("x", {f32, {"batch", 2, 23, 350}});
  const Variable wide = clip(conv(x, stored({70, 2, 1, 1}), stored({70})), 0, 1);
  for (const auto& [batch, options] : std::initializer_list<std::pair<int64_t, ConvOptions>>{
           {2, {.stride = {1, 50}, .padding = 1, .groups = 70}},
           {1, {.stride = {4, 9}, .groups = 70}},
           {1, {.stride = {1, 40}, .padding = 8, .dilation = 3, .groups = 70}}}) {
    const Variable y = relu(conv(wide, stored({70, 1, 3, 2}), stored({70}), options));
    const Program program(Function({x}, {y}));
    EXPECT_NE(to_string(program).find("cpu.expanding_conv"), std::string::npos);
    const Tensor images = random_tensor(f32, {batch, 2, 23, 350}, -1, 1, 5);
    const Tensor result = Executor(program, {.threads = 3}).run({images})[0].data();
    EXPECT_TRUE(is_close(result, reference::evaluate({y}, {{x, images}})[0], {1e-5, 1e-5}));
  }
}

void expect_as_reference(const Variable& x, const Tensor& value, const Variables& outputs, Tolerance tolerance = {}) {
  const Values actual = Executor(Program(Function({x}, outputs)), {.threads = 3}).run({value});
  const std::vector<Tensor> expected = reference::evaluate(outputs, {{x, value}});
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(is_close(actual[i].data(), expected[i], tolerance)) << "output " << i << " of " << to_string(x.type());
  }
}

// Groups of every length share vectors and tiles in their own way. The sums of these whole numbers are exact.
TEST(CpuTiles, FoldAndRepeatShortAxes) {
  std::vector<std::pair<Shape, Axes>> patterns = {{{150, 2, 3, 2, 5}, {1, 3}}, {{150, 2, 3, 2, 5}, {0, 2, 4}},
                                                  {{3, 1500, 3}, {1}},         {{9, 7, 131}, {1}},
                                                  {{130, 211}, {1}},           {{130, 211}, {0}}};
  for (const int64_t count : {2, 3, 5, 6, 7, 11, 16, 17, 26, 33, 64, 67}) {
    for (const int64_t inner : {1, 3, 17}) patterns.push_back({{4500 / count / inner + 1, count, inner}, {1}});
  }
  for (const DType dtype : {u8, i16, f32, i64}) {
    for (const auto& [shape, axes] : patterns) {
      const Tensor value = reference::evaluate({cast(constant(random_tensor(i16, shape, -999, 999, 1)), dtype)})[0];
      const Variable x = input("x", {dtype, Dims(shape.begin(), shape.end())});
      expect_as_reference(x, value, {x - max(x, axes, true), sum(x, axes)});
    }
  }
}

// The sums of these whole numbers are exact in float32, and then rounded once.
TEST(CpuTiles, ReduceSixteenBitFloatsInOneKernel) {
  const std::vector<std::pair<Shape, Axes>> patterns = {{{2501, 2}, {1}},  {{3, 1500, 3}, {1}}, {{9, 7, 131}, {1}},
                                                        {{130, 211}, {0}}, {{90'001}, {0}},     {{7, 1}, {1}}};
  for (const DType dtype : {bf16, f16}) {
    for (const auto& [shape, axes] : patterns) {
      const Variable x = input("x", {dtype, Dims(shape.begin(), shape.end())});
      expect_as_reference(x, random_tensor(i16, shape, -99, 99, 1).cast(dtype), {sum(x, axes), max(x, axes)});
    }
    const Variable x = input("x", {dtype, {9, 7}});
    EXPECT_EQ(to_string(Program(Function({x}, {sum(x, {1})}))).find("float32"), std::string::npos);
  }
}

// An odd multiplier visits every bit pattern, NaNs and subnormals among them.
TEST(CpuTiles, CombineEverySixteenBitFloatWithOneRounding) {
  constexpr int64_t count = (1 << 16) + 19;
  for (const DType dtype : {bf16, f16}) {
    const Tensor value = Tensor::empty(dtype, {2, count});
    auto* bits = reinterpret_cast<uint16_t*>(value.mutable_bytes());
    for (int64_t i = 0; i < count; ++i) {
      bits[i] = static_cast<uint16_t>(i);
      bits[count + i] = static_cast<uint16_t>(i * 40'503);
    }
    const Variable x = input("x", {dtype, {2, count}});
    const Variables rows = split(x, {1, 1}, 0);
    const Variable& a = rows[0];
    const Variable& b = rows[1];
    expect_as_reference(x, value, {a + b, a - b, a * b, a / b, maximum(a, b), minimum(a, b)});
  }
}

TEST(CpuTiles, CastEverySixteenBitFloatAndEachTie) {
  std::vector<uint32_t> bits;
  for (uint32_t upper = 0; upper < 1U << 16; ++upper) {
    for (const uint32_t lower : {0x0000U, 0x1000U, 0x8000U, 0x8001U}) bits.push_back(upper << 16 | lower);
  }
  const Variable x = input("x", {f32, {std::ssize(bits)}});
  Variables outputs;
  for (const DType dtype : {bf16, f16, u8, i8, i16, i32}) outputs.push_back(cast(cast(x, dtype), f32));
  expect_as_reference(x, Tensor::wrap(reinterpret_cast<float*>(bits.data()), {std::ssize(bits)}), outputs);
}

TEST(CpuPooling, ThreadsShareTheChannelsOfOneImage) {
  const Variable x = input("x", {f32, {1, 37, 36, 36}});
  Variables slopes;
  for (const Variable& y : {max_pool(x, 2), max_pool(x, 3, {.stride = 2}), average_pool(x, 3, {.stride = 2})}) {
    slopes.push_back(gradients({y}, {y}, {x})[0]);
  }
  expect_as_reference(x, random_tensor(f32, {1, 37, 36, 36}, -1, 1, 1), slopes, {1e-6, 1e-6});
}

TEST(CpuTiles, StreamLargeResultsAtAnyAlignment) {
  constexpr int64_t count = 9'000'001;
  const Variable x = input("x", {f32, {3}});
  const Variable y = concat({x, broadcast(sum(x), {count}), x}, 0);
  const Values results = Executor(Program(Function({x}, {y})), {.threads = 3}).run({counting(f32, {3})});
  const float* values = results[0].data().data<const float>();
  EXPECT_EQ(std::count(values + 3, values + 3 + count, 3.F), count);
  EXPECT_EQ(values[2], 2);
  EXPECT_EQ(values[3 + count], 0);
}

TEST(CpuTiles, SinesAreCloseAtAnyMagnitude) {
  const Variable x = input("x", {f32, {5000}});
  for (const double limit : {1e-20, 4., 38'000., 1e9}) {
    expect_as_reference(x, random_tensor(f32, {5000}, -limit, limit, 1), {sin(x), cos(x)},
                        {.relative = 4 * epsilon_of(f32)});
  }
}

// Out to where the results overflow, or underflow.
TEST(CpuTiles, ExponentialsAreCloseAtAnyMagnitude) {
  const Variable x = input("x", {f32, {20'000}});
  for (const double limit : {1e-20, 0.1, 4., 110., 1e9}) {
    expect_as_reference(x, random_tensor(f32, {20'000}, -limit, limit, 1),
                        {exp(x), expm1(x), sigmoid(x), tanh(x), erf(x)},
                        {.relative = 4 * epsilon_of(f32), .absolute = std::numeric_limits<float>::min()});
  }
}

// A condition that only chooses among floats is kept in another form.
TEST(CpuTiles, ConditionsServeEveryKindOfReader) {
  const Variable x = input("x", {f32, {1003}});
  const Variable shared = x < 0.5;
  expect_as_reference(x, random_tensor(f32, {1003}, -1, 1, 1),
                      {where(x < 0, -x, x * 2), where(shared, x, -x), shared, where(x <= 0.25, cast(x * 9, i32), 3),
                       where(x < 0.75, x, cast(x < 0.75, f32))});
}

using ManyThreads = testing::TestWithParam<OperatorCase>;

// Some then get no share of the work. One dtype is enough, since all split alike.
TEST_P(ManyThreads, MatchReference) {
  OperatorCase entry = GetParam();
  entry.expect.dtypes.resize(1);
  for (const int threads : {7, 16}) expect_matches_reference(entry, {}, {.threads = threads});
}

INSTANTIATE_TEST_SUITE_P(Table, ManyThreads, testing::ValuesIn(operator_cases()), testing::PrintToStringParamName());

using UnoptimizedOperator = testing::TestWithParam<OperatorCase>;

TEST_P(UnoptimizedOperator, MatchesReference) {
  expect_matches_reference(GetParam(), {.optimize = false}, {.threads = 1});
}

INSTANTIATE_TEST_SUITE_P(Table, UnoptimizedOperator, testing::ValuesIn(operator_cases()),
                         testing::PrintToStringParamName());

// A sum, and the size that its error is judged by.
struct Sum {
  double value = 0;
  double magnitude = 0;

  void add_products(const Tensor& a, const Tensor& b) {
    const std::vector<double> left = values_of(a);
    const std::vector<double> right = values_of(b);
    for (size_t i = 0; i < left.size(); ++i) {
      value += left[i] * right[i];
      magnitude = std::hypot(magnitude, left[i] * right[i]);
    }
  }
};

Tensor moved(const Tensor& x, const Tensor& direction, double distance) {
  std::vector<double> values = values_of(x);
  const std::vector<double> steps = values_of(direction);
  for (size_t i = 0; i < values.size(); ++i) values[i] += distance * steps[i];
  return Tensor::from(x.shape(), values);
}

// Differentiates `ys`, and compares each gradient with a central difference along a random direction. That costs two
// evaluations for a whole input, and an error in any of its elements changes the slope.
Variables checked_gradients(OperatorGraph& graph, Variables ys, Mode mode) {
  constexpr double step = 1e-6;
  std::erase_if(ys, [](const Variable& y) { return !is_floating(y.dtype()); });
  const size_t first_seed = graph.feeds.size();
  Variables gradients = graph.differentiate(ys);
  const std::vector<Tensor> claimed = reference::evaluate(gradients, graph.feeds, mode);

  for (size_t input = 0, next = 0; next < claimed.size(); ++input) {
    const Tensor x = graph.feeds[input].second.data();
    if (!is_floating(x.dtype())) continue;
    const Tensor direction = random_tensor(f64, x.shape(), -1, 1, 1000 + input);
    const auto objective_at = [&](double distance) {
      reference::Feeds feeds = graph.feeds;
      feeds[input].second = with_data(feeds[input].second, moved(x, direction, distance));
      const std::vector<Tensor> values = reference::evaluate(ys, feeds, mode);
      Sum objective;
      for (size_t i = 0; i < values.size(); ++i) objective.add_products(values[i], feeds[first_seed + i].second.data());
      return objective;
    };
    Sum slope;
    slope.add_products(claimed[next++], direction);
    const Sum ahead = objective_at(step);
    const double rounding = 1e-14 * (ahead.magnitude + 1) / step;
    EXPECT_NEAR(slope.value, (ahead.value - objective_at(-step).value) / (2 * step), 1e-7 * slope.magnitude + rounding)
        << "input " << input;
  }
  return gradients;
}

// Among many elements, a step is likely to cross a kink.
OperatorCases small_smooth_cases() {
  OperatorCases cases = operator_cases();
  std::erase_if(cases, [](const OperatorCase& entry) {
    return entry.expect.gradients != Gradients::smooth || std::ranges::count(entry.expect.dtypes, f64) == 0 ||
           std::ranges::any_of(entry.inputs, [](const InputSpec& spec) { return element_count(spec.shape) > 10'000; });
  });
  return cases;
}

using Derivatives = testing::TestWithParam<OperatorCase>;

TEST_P(Derivatives, MatchFiniteDifferences) {
  OperatorGraph graph(GetParam(), f64);
  const Variables first = checked_gradients(graph, graph.outputs, GetParam().expect.mode);
  SCOPED_TRACE("second derivatives");
  checked_gradients(graph, first, GetParam().expect.mode);
}

INSTANTIATE_TEST_SUITE_P(Table, Derivatives, testing::ValuesIn(small_smooth_cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
