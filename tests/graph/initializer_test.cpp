#include "weft/graph/initializer.h"

#include <algorithm>
#include <cmath>

#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;

double uniform_share(double z) { return std::clamp((z / std::sqrt(3.0) + 1) / 2, 0.0, 1.0); }
double normal_share(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }
double truncated_share(double z) { return (normal_share(z) - normal_share(-2)) / (1 - 2 * normal_share(-2)); }

// Kolmogorov and Smirnov's test at the 0.1% level, against `share`, the distribution of (x - mean) / scale. Neighbours
// must be uncorrelated too.
void expect_distribution(const Initializer& initializer, const Shape& shape, double (*share)(double), double mean,
                         double scale) {
  SCOPED_TRACE(initializer.kind);
  std::vector<double> values = values_of(initializer.make(f32, shape, 1));
  const auto count = static_cast<double>(values.size());
  for (double& value : values) value = (value - mean) / scale;
  double products = 0;
  for (size_t i = 1; i < values.size(); ++i) products += values[i - 1] * values[i];
  EXPECT_LT(std::abs(products), 4 * std::sqrt(count));

  std::ranges::sort(values);
  double distance = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    distance = std::max(distance, std::abs(share(values[i]) - (static_cast<double>(i) + 0.5) / count));
  }
  EXPECT_LT(distance, 1.95 / std::sqrt(count));
}

TEST(Initializers, FollowTheirDistributions) {
  expect_distribution(init::uniform(-1, 5), {40'000}, uniform_share, 2, std::sqrt(3.0));
  expect_distribution(init::normal(3, 0.5), {40'000}, normal_share, 3, 0.5);
  expect_distribution(init::truncated_normal(-1, 2), {40'000}, truncated_share, -1, 2);
  const std::vector<double> truncated = values_of(init::truncated_normal(-1, 2).make(f64, {10'000}, 2));
  EXPECT_GE(std::ranges::min(truncated), -5);
  EXPECT_LE(std::ranges::max(truncated), 3);
}

TEST(Initializers, ScaleByTheFansOfMatricesAndConvolutions) {
  struct Weight {
    Shape shape;
    double in;
    double out;
  };
  for (const auto& [shape, in, out] : {Weight{{400, 50}, 400, 50}, Weight{{128, 20, 3, 3}, 180, 1152}}) {
    expect_distribution(init::glorot_uniform(), shape, uniform_share, 0, std::sqrt(2 / (in + out)));
    expect_distribution(init::glorot_normal(3), shape, normal_share, 0, 3 * std::sqrt(2 / (in + out)));
    expect_distribution(init::he_uniform(0.5), shape, uniform_share, 0, 0.5 * std::sqrt(2 / in));
    expect_distribution(init::he_normal(), shape, normal_share, 0, std::sqrt(2 / in));
  }
}

TEST(Initializers, OrthogonalIsOrthonormalAlongItsShorterSide) {
  for (const Shape& shape : {Shape{33, 33}, Shape{5, 40}, Shape{40, 5}, Shape{6, 2, 3, 3}, Shape{7}}) {
    Tensor matrix = init::orthogonal(2).make(f64, shape, 3).reshape({shape[0], element_count(shape) / shape[0]});
    if (matrix.shape()[0] > matrix.shape()[1]) matrix = matrix.transpose({1, 0});
    const std::vector<double> values = values_of(matrix);
    const int64_t length = matrix.shape()[1];
    for (int64_t a = 0; a < matrix.shape()[0]; ++a) {
      for (int64_t b = 0; b <= a; ++b) {
        double dot = 0;
        for (int64_t i = 0; i < length; ++i) dot += values[a * length + i] * values[b * length + i];
        EXPECT_NEAR(dot, a == b ? 4 : 0, 1e-11);
      }
    }
  }
}

TEST(Initializers, DependOnTheSeedAndTakeAnyShape) {
  for (const Initializer& initializer :
       {init::uniform(0, 1), init::normal(), init::glorot_uniform(), init::he_normal(), init::orthogonal()}) {
    EXPECT_EQ(values_of(initializer.make(f32, {3, 4}, 1)), values_of(initializer.make(f32, {3, 4}, 1)));
    EXPECT_NE(values_of(initializer.make(f32, {3, 4}, 1)), values_of(initializer.make(f32, {3, 4}, 2)));
    EXPECT_TRUE(std::isfinite(initializer.make(bf16, {}, 1).item()));
    EXPECT_THAT(initializer.make(f16, {0, 4}, 1).shape(), ElementsAre(0, 4));
  }
}

TEST(Initializers, FillConstantsAndCallTheUsersCode) {
  for (const DType dtype : all_dtypes) EXPECT_THAT(values_of(init::ones().make(dtype, {3}, 0)), Each(1));
  const Initializer own = init::custom([](const Tensor& target, uint64_t seed) { target.data<uint64_t>()[1] = seed; });
  EXPECT_THAT(values_of(own.make(u64, {3}, 42)), ElementsAre(0, 42, 0));
}

TEST(Initializers, RefuseWrongArguments) {
  EXPECT_ERROR(init::uniform(2, 1), "the lower one first, but got [2, 1]");
  EXPECT_ERROR(init::normal(0, -1), "not negative");
  EXPECT_ERROR(init::he_normal(NAN), "finite gain");
  EXPECT_ERROR(init::custom(nullptr), "no function");
  EXPECT_ERROR(init::glorot_normal().make(i32, {2, 2}, 0), "makes floats, not int32");
  EXPECT_ERROR(Initializer{"constant"}.make(f32, {}, 0), "takes a value");
  EXPECT_ERROR(Initializer{"xavier"}.make(f32, {}, 0), "unknown initializer \"xavier\"");
}

TEST(Seeds, RestartWithSetSeed) {
  const auto first_two = [](uint64_t seed) {
    set_seed(seed);
    return std::vector{next_seed(), next_seed()};
  };
  const std::vector<uint64_t> seeds = first_two(1);
  EXPECT_NE(seeds[0], seeds[1]);
  EXPECT_EQ(first_two(1), seeds);
  EXPECT_THAT(first_two(0), Each(testing::Not(testing::AnyOfArray(seeds))));
}

}  // namespace
}  // namespace weft::test
