// Products of dequantized bytes. Scales are powers of two, so a result that is summed exactly rounds only once.

#include <gmock/gmock.h>

#include <cmath>

#include "weft/kernels/reference/reference.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/dice.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// From the bytes of x, and the dtype to compute in.
using Model = std::function<Variable(const Variable&, DType)>;

Tensor random_bytes(DType dtype, const Shape& shape, uint64_t seed) {
  return random_tensor(dtype, shape, dtype == u8 ? 0 : -128, dtype == u8 ? 256 : 128, seed);
}

// With random zero points and scales of the shape `each`.
Variable dequantized(const Variable& bytes, const Shape& each, DType dtype, uint64_t seed) {
  const Tensor scale = random_tensor(f64, each, -9, 0, seed);
  for (double& entry : std::span(scale.data<double>(), scale.size())) entry = std::exp2(std::floor(entry));
  const Variable zero = constant(random_bytes(bytes.dtype(), each, seed + 1));
  return (cast(bytes, dtype) - cast(zero, dtype)) * constant(scale.cast(dtype));
}

struct Outcome {
  Tensor actual;
  Tensor expected;
  std::string kernels;
};

Outcome outcome_of(const Model& model, const Tensor& bytes, int threads = 2) {
  Dims dims(bytes.shape().begin(), bytes.shape().end());
  const Variable x = input("x", {bytes.dtype(), dims});
  Executor executor(Program(Function({x}, {model(x, f32)})), {.threads = threads});
  executor.set_profiling(true);
  Outcome outcome = {executor.run({bytes})[0].data(), reference::evaluate({model(x, f64)}, {{x, bytes}})[0].cast(f32)};
  for (const KernelProfile& profile : executor.profile()) outcome.kernels += profile.kernel + "\n";
  return outcome;
}

void expect_exact(const Outcome& outcome, const std::string& kernel = "") {
  EXPECT_THAT(outcome.kernels, HasSubstr("int16 " + kernel));
  EXPECT_TRUE(is_close(outcome.actual, outcome.expected));
}

void expect_floats(const Outcome& outcome) {
  EXPECT_THAT(outcome.kernels, Not(HasSubstr("int16")));
  EXPECT_TRUE(is_close(outcome.actual, outcome.expected, {1e-4, 1e-5 * typical_magnitude(outcome.expected)}));
}

void check_convolution(Dice& dice, const Shape& x, const Shape& weight, const ConvOptions& options,
                       const std::string& kernel) {
  SCOPED_TRACE(text("{} by {}", x, weight));
  const auto seed = static_cast<uint64_t>(dice(0, 1000));
  const Variable bytes = constant(random_bytes(dice(0, 1) == 0 ? u8 : i8, weight, seed));
  Shape each(weight.size(), 1);
  if (dice(0, 1) == 0) each[0] = weight[0];
  const Model model = [&](const Variable& image, DType dtype) {
    return conv(dequantized(image, {}, dtype, seed + 1), dequantized(bytes, each, dtype, seed + 3), options);
  };
  const Tensor image = random_bytes(dice(0, 1) == 0 ? u8 : i8, x, seed + 5);
  expect_exact(outcome_of(model, image, static_cast<int>(dice(1, 5))), kernel);
}

TEST(CpuQuantizedProduct, ConvolvesDirectly) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    Shape x = {dice(1, 3), 2 * dice(1, 12)};
    Shape weight = {dice(20, 70), x[1]};
    for (int64_t rank = dice(1, 3); rank > 0; --rank) {
      x.push_back(dice(5, 9));
      weight.push_back(dice(2, 3));
    }
    check_convolution(dice, x, weight, {.stride = dice(1, 2), .padding = dice(0, 2), .dilation = dice(1, 2)}, "direct");
  }
}

TEST(CpuQuantizedProduct, ConvolvesByWinograd) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    Dice dice(seed);
    const int64_t channels = 2 * dice(16, 50);
    check_convolution(dice, {dice(1, 2), channels, dice(3, 12), dice(3, 12)}, {dice(32, 90), channels, 3, 3},
                      {.padding = dice(0, 2)}, "Winograd");
  }
}

TEST(CpuQuantizedProduct, ConvolvesWithHeavyWeights) {
  Dice dice(1);
  check_convolution(dice, {1, 600, 3, 3}, {300, 600, 3, 3}, {.padding = 1}, "Winograd");
  check_convolution(dice, {1, 1100, 4}, {300, 1100, 3}, {.padding = 1}, "direct");
  check_convolution(dice, {2, 70, 5, 4}, {300, 70, 1, 1}, {}, "prepacked matmul");
}

TEST(CpuQuantizedProduct, MultipliesMatricesThroughViews) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    Dice dice(seed);
    const int64_t depth = dice(17, seed < 12 ? 90 : 2500);
    const int64_t columns = dice(17, 300);
    const bool is_turned = seed % 2 == 0;
    const Variable bytes = constant(random_bytes(i8, is_turned ? Shape{columns, depth} : Shape{depth, columns}, seed));
    const Model model = [&](const Variable& x, DType dtype) {
      const Variable weight = dequantized(bytes, is_turned ? Shape{columns, 1} : Shape{columns}, dtype, seed + 1);
      return matmul(dequantized(x, {}, dtype, seed + 3), is_turned ? transpose(weight) : weight);
    };
    expect_exact(outcome_of(model, random_bytes(u8, {dice(1, 3), dice(1, 9), depth}, seed + 5)));
  }
}

TEST(CpuQuantizedProduct, TakesAScaleForEachRow) {
  const Variable bytes = constant(random_bytes(i8, {33, 20}, 1));
  const Model model = [&](const Variable& x, DType dtype) {
    return matmul(dequantized(x, {7, 1}, dtype, 2), cast(bytes, dtype));
  };
  expect_exact(outcome_of(model, random_bytes(u8, {7, 33}, 4)));
}

TEST(CpuQuantizedProduct, TakesScalesWhoseProductIsNoFloat) {
  const Variable bytes = constant(Tensor::full(i8, {512, 20}, 64));
  for (const auto& [scale, code] : {std::pair(0x1p-76, 128), std::pair(0x1p70, 0)}) {
    const Model model = [&](const Variable& x, DType dtype) {
      return matmul(cast(x, dtype) * scale, cast(bytes, dtype) * scale);
    };
    const Outcome outcome = outcome_of(model, Tensor::full(u8, {3, 512}, code));
    EXPECT_THAT(outcome.kernels, HasSubstr("int16"));
    EXPECT_THAT(values_of(outcome.actual), testing::Each(512 * 64 * code * scale * scale));
  }
}

TEST(CpuQuantizedProduct, NeverOverflows) {
  const auto extreme = [](int64_t channels) {
    const Variable bytes = constant(Tensor::full(i8, {32, channels, 3, 3}, -128));
    const Model model = [&](const Variable& x, DType dtype) {
      return conv(cast(x, dtype), cast(bytes, dtype) - 127, {.padding = 1});
    };
    return outcome_of(model, Tensor::full(u8, {1, channels, 4, 4}, 255));
  };
  expect_exact(extreme(916), "Winograd");
  expect_floats(extreme(918));
}

TEST(CpuQuantizedProduct, LeavesOtherProductsToFloats) {
  const Variable bytes = constant(random_bytes(i8, {20, 20}, 1));
  const auto check = [](const Model& model) { expect_floats(outcome_of(model, random_bytes(u8, {20, 20}, 2))); };
  for (const double zero : {0.5, -1.0, 256.0}) {
    check([&](const Variable& x, DType dtype) { return matmul(cast(x, dtype) - zero, cast(bytes, dtype)); });
  }
  check([&](const Variable& x, DType dtype) { return matmul(dequantized(x, {20}, dtype, 3), cast(bytes, dtype)); });
  check([&](const Variable& x, DType dtype) { return matmul(cast(x, dtype), dequantized(bytes, {20, 1}, dtype, 3)); });
  check([&](const Variable& x, DType dtype) { return matmul(sqrt(cast(x, dtype)), cast(bytes, dtype)); });
  const Variable odd = constant(random_bytes(i8, {40, 5, 3}, 4));
  check([&](const Variable& x, DType dtype) { return conv(reshape(cast(x, dtype), {4, 5, 20}), cast(odd, dtype)); });
}

}  // namespace
}  // namespace weft::test
