// Mixed precision: the pass, and the CPU's bfloat16 products.

#include <gmock/gmock.h>

#include <cmath>

#include "weft/graph/passes/mix_precision.h"
#include "weft/kernels/reference/reference.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Variables mixed(const Variables& outputs, DType precision) {
  return mix_precision({.outputs = outputs}, precision, [](const Node&) { return true; }).outputs;
}

TEST(MixPrecision, RoundsProductsAndNothingElse) {
  const double near_one = 1 + 0x1p-9;  // float16 has this, and bfloat16 does not.
  const Variable x = constant(Tensor::from({1, 1}, std::vector{near_one}).cast(f32));
  const Variable two = constant(Tensor::from({1, 1}, std::vector{2.F}));
  const Variables outputs = {matmul(transpose(x), two) + x, matmul(cast(x, f64), cast(two, f64))};
  const std::vector<Tensor> coarse = reference::evaluate(mixed(outputs, bf16));
  EXPECT_EQ(coarse[0].dtype(), f32);
  EXPECT_THAT(values_of(coarse[0]), ElementsAre(2 + near_one));
  EXPECT_THAT(values_of(coarse[1]), ElementsAre(2 * near_one));
  EXPECT_THAT(values_of(reference::evaluate(mixed(outputs, f16))[0]), ElementsAre(3 * near_one));
}

TEST(MixPrecision, RoundsAValueOnceForAllItsViews) {
  const Variable x = input("x", {f32, {4, 4}});
  const NodeList nodes = sorted_nodes(mixed({matmul(x, transpose(x)), matmul(transpose(x), x)}, bf16));
  const auto rounds = [](const auto& node) { return node->op->scalar && node->types[0].dtype == bf16; };
  EXPECT_EQ(std::ranges::count_if(nodes, rounds), 1);
}

TEST(MixPrecision, RefusesOtherTypes) {
  const Variable x = input("x", {f32, {4}});
  EXPECT_ERROR(Program(Function({x}, {x}), {.precision = i8}), "float32, bfloat16 or float16, got int8");
}

TEST(CpuPrecision, StaysInFloat32WhereTheInstructionsAreMissing) {
  const Variable x = input("x", {f32, {64, 64}});
  const Function square({x}, {matmul(x, x)});
  EXPECT_FALSE(can_compute_in(Device::cpu(), f16));
  for (const DType precision : {bf16, f16}) {
    const bool is_plain = to_string(Program(square, {.precision = precision})) == to_string(Program(square));
    EXPECT_EQ(is_plain, !can_compute_in(Device::cpu(), precision));
  }
}

struct Product {
  std::string name;
  Shape a;
  Shape b;
  std::function<Variable(const Variable&, const Variable&)> apply;
  std::string kernel;
};

std::ostream& operator<<(std::ostream& stream, const Product& product) { return stream << product.name; }

std::vector<Product> products() {
  const auto times = [](const Variable& a, const Variable& b) { return matmul(a, b); };
  const auto turned = [](const Variable& a, const Variable& b) { return matmul(transpose(a), transpose(b)); };
  const auto sliced = [](const Variable& a, const Variable& b) { return matmul(slice(a, 1, 1, 41), b); };
  const auto sliding = [](const ConvOptions& options) {
    return [=](const Variable& x, const Variable& weight) { return conv(x, weight, options); };
  };
  const auto spreading = [](const Variable& x, const Variable& weight) {
    return conv_transpose(x, weight, {.stride = 2, .padding = 1});
  };
  return {
      {"matmul", {50, 64}, {64, 128}, times, "matmul"},
      {"matmul_of_odd_sizes", {37, 33}, {33, 71}, times, "matmul"},
      {"matmul_of_two_blocks", {32, 2051}, {2051, 33}, times, "matmul"},
      {"matmul_of_many_rows", {34, 531}, {32, 34}, turned, "matmul"},
      {"matmul_of_batches", {3, 33, 34}, {1, 34, 35}, times, "matmul"},
      {"matmul_of_a_slice", {33, 43}, {40, 32}, sliced, "matmul"},
      {"conv", {4, 16, 7, 9}, {16, 16, 3, 3}, sliding({.padding = 1}), "direct"},
      {"conv_of_long_lines", {3, 12, 3, 41}, {16, 12, 2, 3}, sliding({}), "direct"},
      {"conv_of_wide_padding", {2, 8, 17}, {16, 8, 3}, sliding({.padding = 3, .padding_after = 1}), "direct"},
      {"conv_of_three_axes", {2, 8, 3, 3, 9}, {16, 8, 2, 2, 4}, sliding({.padding = 1}), "direct"},
      {"conv_of_an_odd_batch", {3, 10, 9, 8}, {18, 10, 3, 2}, sliding({.stride = 2, .padding = 2}), "direct"},
      {"conv_of_one_axis", {1, 8, 30}, {70, 8, 3}, sliding({.dilation = 2}), "direct"},
      {"conv_of_one_pixel", {2, 12, 5, 5}, {20, 12, 1, 1}, sliding({}), "matmul"},
      {"conv_transpose", {2, 8, 4, 5}, {8, 10, 3, 3}, spreading, "direct"},
      {"conv_of_wide_dilation", {2, 8, 20, 20}, {10, 8, 3, 3}, sliding({.padding = 12, .dilation = 12}), "direct"},
      {"conv_of_heavy_weights", {2, 300, 6}, {200, 300, 5}, sliding({.padding = 1}), "direct"},
      {"conv_of_a_long_signal", {3, 8, 1100}, {16, 8, 3}, sliding({.padding = 1}), "direct"},
      {"conv_of_few_tiles", {1, 256, 2, 3}, {200, 256, 3, 3}, sliding({.padding = 1}), "Winograd"},
      {"conv_of_many_channels", {1, 66, 5, 5}, {70, 66, 3, 3}, sliding({.padding = 1}), "Winograd"},
  };
}

// The product and its two gradients.
struct Differentiated {
  Differentiated(const Product& product, const Variable& a, const Variable& b) : outputs{product.apply(a, b)} {
    seed = input("seed", outputs[0].type());
    for (const Variable& gradient : gradients(outputs, {seed}, {a, b})) outputs.push_back(gradient);
  }

  Variables outputs;
  Variable seed;
};

Variable input_like(const std::string& name, const Shape& shape, DType dtype) {
  return input(name, {dtype, Dims(shape.begin(), shape.end())});
}

// In float64, on the operands as bfloat16 has them.
std::vector<Tensor> exact_results(const Product& product, const std::vector<Tensor>& operands) {
  const Variable a = input_like("a", product.a, f64);
  const Variable b = input_like("b", product.b, f64);
  const Differentiated graph(product, a, b);
  const auto rounded = [&](size_t i) { return operands[i].cast(bf16).cast(f64); };
  return reference::evaluate(graph.outputs, {{a, rounded(0)}, {b, rounded(1)}, {graph.seed, rounded(2)}});
}

std::string kernels_of(const Executor& executor) {
  std::string names;
  for (const KernelProfile& profile : executor.profile()) names += profile.kernel + "\n";
  return names;
}

class CpuBFloat16 : public testing::TestWithParam<Product> {
 protected:
  void SetUp() override {
    if (!can_compute_in(Device::cpu(), bf16)) GTEST_SKIP() << "there are no bfloat16 instructions";
  }

  // Products of bfloat16 numbers are exact in float32, so only their sums round, by 2^-24 each: for n terms that is
  // about sqrt(n) such errors of a typical result. Winograd rounds both transformed operands again, by 2^-8 / sqrt(3)
  // at most in the root mean square, and adds 9 products for a result. Each bound is 4 or more deviations.
  static Tolerance tolerance_for(const Tensor& expected) {
    const double share = GetParam().kernel == "Winograd" ? 4 * 3 * std::sqrt(2.0 / 3) * 0x1p-8 : 4 * 64 * 0x1p-24;
    return {.absolute = share * typical_magnitude(expected)};
  }

  static Tensor operand(const Shape& shape, uint64_t seed) { return random_tensor(f32, shape, -1, 1, seed); }
};

TEST_P(CpuBFloat16, MatchesTheReferenceOnRoundedOperands) {
  const Product& product = GetParam();
  const Variable a = input_like("a", product.a, f32);
  const Variable b = input_like("b", product.b, f32);
  const Differentiated graph(product, a, b);
  Shape shape;
  for (const Dim& dim : graph.seed.dims()) shape.push_back(dim.value());
  const std::vector<Tensor> operands = {operand(product.a, 1), operand(product.b, 2), operand(shape, 3)};
  const std::vector<Tensor> expected = exact_results(product, operands);

  const Program program(Function({a, b, graph.seed}, graph.outputs), {.precision = bf16});
  for (const int threads : {1, 3}) {
    Executor executor(program, {.threads = threads});
    executor.set_profiling(true);
    const Values actual = executor.run({operands[0], operands[1], operands[2]});
    EXPECT_THAT(kernels_of(executor), HasSubstr("bfloat16 " + product.kernel));
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(is_close(actual[i].data().cast(f64), expected[i], tolerance_for(expected[i]))) << "result " << i;
    }
  }
}

TEST_P(CpuBFloat16, TakesPackedWeightsAnEpilogueAndInfinity) {
  const Product& product = GetParam();
  const Tensor weights = operand(product.b, 2).cast(bf16).cast(f32);
  const Variable a = input_like("a", product.a, f32);
  const Variable sums = product.apply(a, constant(weights));
  const Variable y = relu(sums + constant(operand({sums.dim(-1).value()}, 4)));
  Executor executor(Program(Function({a}, {y}), {.precision = bf16}), {.threads = 2});
  const Tensor x = operand(product.a, 1).cast(bf16).cast(f32);
  for (const float second : {0.5F, std::numeric_limits<float>::infinity()}) {
    x.data<float>()[1] = second;
    const std::vector<Tensor> expected = reference::evaluate({y, sums}, {{a, x}});
    EXPECT_TRUE(is_close(executor.run({x})[0].data(), expected[0], tolerance_for(expected[1]))) << second;
  }
}

INSTANTIATE_TEST_SUITE_P(Products, CpuBFloat16, testing::ValuesIn(products()), testing::PrintToStringParamName());

TEST(CpuPrecision, AnEmptyBatchHasZeroGradients) {
  const Variable x = input("x", {f32, {"batch", 16, 4, 4}});
  const Layer model = sequential({conv(16, 3, {.padding = 1}), conv(32, 1), conv(32, 3), flatten(), dense(32)});
  const Function forward({x}, {sum(model(x))});
  const Function backward({x}, gradients(forward.outputs()[0], forward.parameters()));
  Executor executor(Program(backward, {.precision = bf16}));
  executor.run({random_tensor(f32, {3, 16, 4, 4}, -1, 1, 1)});
  for (const Value& gradient : executor.run({Tensor::zeros(f32, {0, 16, 4, 4})})) {
    EXPECT_THAT(values_of(gradient.data()), testing::Each(0));
  }
}

TEST(CpuPrecision, LeavesThinAndGroupedProductsInFloat32) {
  const Variable x = input("x", {f32, {"batch", 3, 8, 8}});
  const Layer model = sequential({conv(16, 3), conv(16, 3, {.groups = 16}), flatten(), dense(10)});
  EXPECT_THAT(to_string(Program(Function({x}, {model(x)}), {.precision = bf16})), Not(HasSubstr("bfloat16")));
}

}  // namespace
}  // namespace weft::test
