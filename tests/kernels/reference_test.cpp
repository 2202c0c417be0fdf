// The reference is the oracle of the other tests, so here it meets values that were worked out without it.

#include "weft/kernels/reference/reference.h"

#include <array>
#include <cmath>
#include <limits>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/tensor/philox.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using Numbers = std::vector<double>;
constexpr double inf = HUGE_VAL;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Variable given(const Shape& shape, const Numbers& values, DType dtype = f32) {
  return constant(Tensor::from(shape, values).cast(dtype));
}
Variable list(const Numbers& values, DType dtype = f32) { return given({std::ssize(values)}, values, dtype); }
Variable count_up(const Shape& shape, DType dtype = f32) { return constant(counting(dtype, shape)); }

testing::AssertionResult gives(const Variable& y, const Numbers& expected, double relative = 0) {
  const Tensor result = reference::evaluate({y})[0];
  return is_close(result.reshape({result.size()}), Tensor::from({std::ssize(expected)}, expected).cast(y.dtype()),
                  {relative});
}

TEST(ReferenceElementwise, FunctionsOfOneHalf) {
  const std::vector<std::pair<ScalarOp, double>> known = {
      {ScalarOp::sqrt, 0.707106781187},    {ScalarOp::rsqrt, 1.41421356237}, {ScalarOp::exp, 1.64872127070},
      {ScalarOp::expm1, 0.648721270700},   {ScalarOp::log, -0.693147180560}, {ScalarOp::log1p, 0.405465108108},
      {ScalarOp::sin, 0.479425538604},     {ScalarOp::cos, 0.877582561890},  {ScalarOp::tan, 0.546302489844},
      {ScalarOp::asin, 0.523598775598},    {ScalarOp::acos, 1.04719755120},  {ScalarOp::atan, 0.463647609001},
      {ScalarOp::sinh, 0.521095305494},    {ScalarOp::cosh, 1.12762596521},  {ScalarOp::tanh, 0.462117157260},
      {ScalarOp::sigmoid, 0.622459331202}, {ScalarOp::erf, 0.520499877813}};
  for (const auto& [op, value] : known) {
    for (const DType dtype : {f16, bf16, f32, f64}) {
      EXPECT_TRUE(gives(apply(op, {list({0.5}, dtype)}), {value}, std::max(epsilon_of(dtype), 1e-11)))
          << info_of(op).name;
    }
  }
}

TEST(ReferenceElementwise, FloatEdges) {
  for (const DType dtype : {f16, bf16, f32, f64}) {
    const Variable x = list({-2.5, -0.5, 0, 1.5, inf, nan}, dtype);
    EXPECT_TRUE(gives(round(x), {-2, 0, 0, 2, inf, nan}));
    EXPECT_TRUE(gives(floor(x), {-3, -1, 0, 1, inf, nan}));
    EXPECT_TRUE(gives(ceil(x), {-2, 0, 0, 2, inf, nan}));
    EXPECT_TRUE(gives(sign(x), {-1, -1, 0, 1, 1, nan}));
    EXPECT_TRUE(gives(relu(x), {0, 0, 0, 1.5, inf, nan}));
    EXPECT_TRUE(gives(maximum(1, x), {1, 1, 1, 1.5, inf, nan}));
    EXPECT_TRUE(gives(minimum(x, 1), {-2.5, -0.5, 0, 1, 1, nan}));
    EXPECT_TRUE(gives(remainder(x, 2), {1.5, 1.5, 0, 1.5, nan, nan}));
    EXPECT_TRUE(gives(remainder(x, -2), {-0.5, -0.5, 0, -0.5, nan, nan}));
    EXPECT_TRUE(gives(x <= 0, {1, 1, 1, 0, 0, 0}));
    EXPECT_TRUE(gives(not_equal(x, x), {0, 0, 0, 0, 0, 1}));
    EXPECT_TRUE(gives(apply(ScalarOp::if_positive, {x, -x}), {0, 0, 0, -1.5, -inf, 0}));
  }
}

TEST(ReferenceElementwise, IntegersWrapAndNeverTrap) {
  for (const DType dtype : {i8, i16, i32, i64}) {
    const double lowest = -std::ldexp(1, static_cast<int>(8 * size_of(dtype)) - 1);
    const Variable a = list({7, -7, 7, 5, lowest}, dtype);
    const Variable b = list({2, 2, -2, 0, -1}, dtype);
    EXPECT_TRUE(gives(a / b, {3, -3, -3, 0, lowest}));
    EXPECT_TRUE(gives(remainder(a, b), {1, 1, -1, 0, 0}));
    EXPECT_TRUE(gives(a * b, {14, -14, -14, 0, lowest}));
    EXPECT_TRUE(gives(a + a, {14, -14, 14, 10, 0}));
    EXPECT_TRUE(gives(abs(a), {7, 7, 7, 5, lowest}));
    EXPECT_TRUE(gives(pow(a, b), {49, 49, 0, 1, 0}));
    EXPECT_TRUE(gives(pow(list({1, -1, -1, 0}, dtype), list({-3, -3, -2, -1}, dtype)), {1, -1, 1, 0}));
  }
  EXPECT_TRUE(gives(square(list({65535}, u16)), {1}));
  EXPECT_TRUE(gives(list({3}, u8) - 5, {254}));
  EXPECT_TRUE(gives(list({3, 255}, u8) / 255, {0, 1}));
}

TEST(ReferenceElementwise, EveryOperationHasALoopForItsDomain) {
  for (size_t code = 0; code < scalar_op_count; ++code) {
    const auto op = static_cast<ScalarOp>(code);
    for (const DType dtype : all_dtypes) {
      if (!contains(info_of(op).domain, dtype)) continue;
      EXPECT_NE(reference::scalar_loop(op, dtype, info_of(op).compares ? boolean : dtype), nullptr);
    }
  }
  EXPECT_ERROR(reference::scalar_loop(ScalarOp::exp, i32, i32), "exp does not give int32");
}

TEST(Reference, ViewsAndIndexing) {
  const Variable x = count_up({2, 3});
  EXPECT_TRUE(gives(flip(transpose(x), 0), {2, 5, 1, 4, 0, 3}));
  EXPECT_TRUE(gives(concat({slice(x, 1, 0, 3, 2), x}), {0, 2, 0, 1, 2, 3, 5, 3, 4, 5}));
  EXPECT_TRUE(gives(where(list({1, 0, 1}, boolean), x, given({2, 1}, {7, 8})), {0, 7, 2, 3, 8, 5}));
  EXPECT_TRUE(gives(gather(x, list({2, 2, 0}, i64), 1), {2, 2, 0, 5, 5, 3}));
  EXPECT_TRUE(gives(take_along_axis(x, given({2, 1}, {1, 0}, i64)), {1, 3}));
  EXPECT_TRUE(gives(scatter_add(x, list({1, 1}, i64), x), {0, 1, 2, 6, 9, 12}));
}

TEST(Reference, Reductions) {
  const Variable x = count_up({2, 3, 2}, i32);
  EXPECT_TRUE(gives(sum(x, {0, 2}), {14, 22, 30}));
  EXPECT_TRUE(gives(prod(x, {1}), {0, 15, 480, 693}));
  EXPECT_TRUE(gives(max(-x, {1, 2}), {0, -6}));
  EXPECT_TRUE(gives(min(list({0x1p63, 5}, u64)), {5}));
  EXPECT_TRUE(gives(max(list({1, nan, 2})), {nan}));
  EXPECT_TRUE(gives(sum(list({1e8, 1, -1e8})), {1}));
  EXPECT_TRUE(
      gives(stack({sum(list({}, i8)), prod(list({}, i8)), max(list({}, i8)), min(list({}, i8))}), {0, 1, -128, 127}));
  EXPECT_TRUE(gives(max(list({})), {-inf}));
}

TEST(Reference, Matmul) {
  EXPECT_TRUE(gives(matmul(count_up({2, 3}), count_up({3, 2})), {10, 13, 28, 40}));
  EXPECT_TRUE(gives(matmul(-count_up({1, 1, 2}, i16), count_up({2, 2, 2}, i16)), {-2, -3, -6, -7}));
  EXPECT_TRUE(gives(matmul(count_up({1, 0}), count_up({0, 2})), {0, 0}));
}

TEST(Reference, Convolution) {
  const Variable x = given({1, 1, 5}, {1, 2, 3, 4, 5});
  const Variable weight = given({1, 1, 2}, {10, 1});
  EXPECT_TRUE(gives(conv(x, weight), {12, 23, 34, 45}));
  EXPECT_TRUE(gives(conv(x, weight, {.stride = 2, .padding = 1, .dilation = 2}), {2, 24, 40}));
  EXPECT_TRUE(gives(conv_transpose(x, weight, {.padding = 1}), {21, 32, 43, 54}));
  EXPECT_TRUE(gives(gradients(sum(conv(x, weight)), {weight})[0], {10, 14}));
  EXPECT_TRUE(gives(conv(count_up({1, 1, 2, 3}), given({1, 1, 2, 2}, {1000, 100, 10, 1})), {134, 1245}));
  EXPECT_TRUE(gives(conv(count_up({1, 4, 1}), given({2, 2, 1}, {1, 10, 100, 1000}), {.groups = 2}), {10, 3200}));
}

TEST(Reference, Pooling) {
  const Variable x = given({1, 1, 6}, {-3, -3, 6, nan, 9, nan});
  const Variable maxima = max_pool(x, 3, {.stride = 1, .padding = 1});
  EXPECT_TRUE(gives(maxima, {-3, 6, nan, nan, nan, nan}));
  EXPECT_TRUE(gives(gradients(sum(maxima), {x})[0], {1, 0, 1, 3, 0, 1}));
  const Variable y = given({1, 1, 4}, {3, 9, 6, 15});
  EXPECT_TRUE(gives(average_pool(y, 3, {.stride = 2, .padding = 1}), {4, 10}));
  EXPECT_TRUE(gives(average_pool(y, 3, {.stride = 2, .padding = 1, .count_padding = false}), {6, 10}));
}

TEST(Reference, RandomFollowsItsFormula) {
  const Variable y = apply(op::random, {apply(op::random_key, {})}, {{"dims", Dims{6}}, {"stream", int64_t{5}}});
  const std::vector<float> values = reference::evaluate({y}, {}, Mode::training, 3)[0].to_vector<float>();
  for (size_t i = 0; i < 6; ++i) EXPECT_EQ(values[i], unit_float(philox(3 ^ 5, 0, i / 4)[i % 4]));
}

TEST(ReferenceEvaluation, BindsSymbolsFromFeedsInAnyOrder) {
  const Variable longer = input("longer", {i64, {Dim("n") + 1}});
  const Variable x = input("x", {i64, {"n"}});
  const Variable y = concat({longer, x + arange("n") * size_value("n")});
  EXPECT_EQ(values_of(reference::evaluate({y}, {{longer, counting(i64, {3})}, {x, counting(i64, {2})}})[0]),
            (Numbers{0, 1, 2, 0, 3}));
  EXPECT_EQ(values_of(reference::evaluate({y}, {{longer, counting(i64, {1})}, {x, counting(i64, {0})}})[0]),
            Numbers{0});
  EXPECT_ERROR(reference::evaluate({y}, {{longer, counting(i64, {2})}, {x, counting(i64, {2})}}),
               "expected int64[3], got int64[2]");
  EXPECT_ERROR(reference::evaluate({x}, {{x, counting(f32, {2})}}), "got float32[2]");
}

TEST(ReferenceEvaluation, ErrorsNameTheNode) {
  EXPECT_ERROR(reference::evaluate({input("missing", {f32, {}}) + 1}), "\"missing\"");
  for (const double index : {-1, 3}) {
    EXPECT_THAT(error_of([&] { reference::evaluate({gather(list({1, 2, 3}), list({index}, i64))}); }),
                testing::ContainsRegex("gather.*reference_test.cpp.*is outside \\[0, 3\\)"));
  }
}

TEST(ReferenceEvaluation, TakesTheBranchOfItsModeAndIgnoresUpdates) {
  const Variable state = parameter("state", Tensor::scalar(1.0F));
  const Variable y = by_mode(input("unused", {f32, {}}), with_update(state, state, state + 1));
  const Tensor result = reference::evaluate({y}, {}, Mode::training)[0];
  EXPECT_EQ(state.value().item(), 1);
  state.set_value(Tensor::scalar(5.0F));
  EXPECT_EQ(result.item(), 1);
}

TEST(ReferenceEvaluation, RunsLongChains) {
  const Variable one = scalar(1, i32);
  Variable y = one;
  for (int i = 1; i < 100'000; ++i) y = y + one;
  EXPECT_TRUE(gives(y, {100'000}));
}

TEST(ReferenceKernel, FollowsStrides) {
  const Variable y = matmul(input("a", {f32, {"n", 3}}), input("b", {f32, {3, 2}}));
  const Tensor a = scattered(counting(f32, {2, 3}));
  const Tensor b = misaligned(counting(f32, {3, 2}));
  const Tensor result = scattered(Tensor::zeros(f32, {2, 2}));
  const std::array inputs = {a.address(), b.address()};
  const std::array outputs = {result.address()};
  const auto kernel = reference::make_kernel({y.node(), Bindings(), {a.layout(), b.layout()}, {result.layout()}});
  kernel->run({inputs.data(), outputs.data()});
  EXPECT_EQ(values_of(result), (Numbers{10, 13, 28, 40}));
}

}  // namespace
}  // namespace weft::test
