// Dtypes, conversions, shapes, devices and the random stream.

#include <bit>
#include <cmath>
#include <limits>

#include "weft/tensor/convert.h"
#include "weft/tensor/fill.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

TEST(DTypes, NamesRoundTrip) {
  for (const DType dtype : all_dtypes) EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
  EXPECT_EQ(to_string(bf16), "bfloat16");
  EXPECT_EQ(to_string(u16), "uint16");
  EXPECT_ERROR(parse_dtype("float"), "unknown dtype \"float\"");
}

template <class Half>
float from_bits(uint32_t bits) {
  return std::bit_cast<Half>(static_cast<uint16_t>(bits));
}

// Every finite number, every tie between two of them, and the nearest floats and doubles beside each tie.
template <class Half>
void expect_exact_rounding(uint32_t fraction_bits, int bias) {
  const uint32_t infinity = 0x7FFFU >> fraction_bits << fraction_bits;
  const auto value_of = [&](uint32_t bits) {
    const uint32_t exponent = bits >> fraction_bits;
    const uint32_t significand = bits % (1U << fraction_bits) + (exponent > 0 ? 1U << fraction_bits : 0);
    return std::ldexp(significand, static_cast<int>(std::max(exponent, 1U) - fraction_bits) - bias);
  };
  for (uint32_t bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of(bits));
    ASSERT_EQ(from_bits<Half>(bits), value);
    ASSERT_EQ(from_bits<Half>(bits | 0x8000), -value);
    ASSERT_EQ(Half(value).bits, bits);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    const double tie = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(convert<Half>(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(static_cast<float>(tie), 0.0F)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(static_cast<float>(tie), HUGE_VALF)).bits, bits + 1);
    ASSERT_EQ(convert<Half>(std::nextafter(tie, 0.0)).bits, bits);
    ASSERT_EQ(convert<Half>(std::nextafter(tie, HUGE_VAL)).bits, bits + 1);
  }
  EXPECT_EQ(from_bits<Half>(infinity), HUGE_VALF);
  EXPECT_EQ(Half(-HUGE_VALF).bits, infinity | 0x8000);
  EXPECT_EQ(convert<Half>(1e300).bits, infinity);
  EXPECT_EQ(convert<Half>(-1e-300).bits, 0x8000);
  EXPECT_TRUE(std::isnan(from_bits<Half>(infinity + 1)));
  for (const uint32_t nan : {0x7F800001U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::bit_cast<float>(nan)))));
  }
}

TEST(Halves, Float16RoundsToNearestEven) { expect_exact_rounding<Float16>(10, 15); }
TEST(Halves, BFloat16RoundsToNearestEven) { expect_exact_rounding<BFloat16>(7, 127); }

TEST(Cast, TruncatesAndSaturatesFloats) {
  const Tensor x = Tensor::from<float>({7}, {-1.9F, 2.9F, 300, -300, NAN, HUGE_VALF, 0x1p63F});
  constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  EXPECT_THAT(x.cast(i8).to_vector<int8_t>(), ElementsAre(-1, 2, 127, -128, 0, 127, 127));
  EXPECT_THAT(x.cast(u8).to_vector<uint8_t>(), ElementsAre(0, 2, 255, 0, 0, 255, 255));
  EXPECT_THAT(x.cast(i64).to_vector<int64_t>(), ElementsAre(-1, 2, 300, -300, 0, highest, highest));
  EXPECT_EQ(x.cast(u64).to_vector<uint64_t>().back(), uint64_t{1} << 63);
}

TEST(Cast, WrapsIntegersAndComparesForBool) {
  const Tensor x = Tensor::from<int32_t>({4}, {-1, 0, 256, 200});
  EXPECT_THAT(values_of(x.cast(u8)), ElementsAre(255, 0, 0, 200));
  EXPECT_THAT(values_of(x.cast(i8)), ElementsAre(-1, 0, 0, -56));
  EXPECT_THAT(values_of(x.cast(boolean)), ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(values_of(Tensor::from<double>({3}, {-0.0, 0.1, NAN}).cast(boolean)), ElementsAre(0, 1, 1));
}

TEST(Cast, KeepsSmallNumbersBetweenAllDTypes) {
  for (const DType from : all_dtypes) {
    const Tensor x = scattered(Tensor::from<int32_t>({2, 2}, {1, 0, 0, 1}).cast(from));
    for (const DType to : all_dtypes) EXPECT_THAT(values_of(x.cast(to)), ElementsAre(1, 0, 0, 1));
  }
}

TEST(Shapes, CountAndStride) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({2, 0, 3}), 0);
  EXPECT_THAT(dense_strides({2, 3, 4}), ElementsAre(12, 4, 1));
  EXPECT_TRUE(is_dense({2, 1, 4}, {4, 99, 1}));
  EXPECT_TRUE(is_dense({0, 4}, {1, 7}));
  EXPECT_FALSE(is_dense({2, 4}, {1, 2}));
}

TEST(Shapes, RefuseWhatCannotExist) {
  constexpr int64_t huge = int64_t{1} << 40;
  EXPECT_ERROR(element_count({0, -1}), "negative");
  EXPECT_ERROR(element_count({huge, huge}), "overflows");
  EXPECT_ERROR(dense_strides({0, huge, huge}), "overflows");
  EXPECT_ERROR(element_count(Shape(max_rank + 1, 1)), "the limit is 16");
}

TEST(Devices, NamesRoundTrip) {
  EXPECT_EQ(parse_device("cpu"), Device::cpu());
  EXPECT_EQ(parse_device("cuda"), Device::cuda(0));
  EXPECT_EQ(parse_device(to_string(Device::cuda(12))), Device::cuda(12));
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "cpu:0"}) {
    EXPECT_ERROR(parse_device(name), "expected cpu, cuda or cuda:N") << name;
  }
}

// The known answers that the generator's authors publish with Random123.
TEST(Philox, GivesThePublishedNumbers) {
  EXPECT_THAT(philox(0, 0, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox(~0ULL, ~0ULL, ~0ULL), ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Fill, ElementsDependOnSeedAndIndexAlone) {
  for (const auto kind : {Fill::Kind::uniform, Fill::Kind::normal, Fill::Kind::truncated_normal}) {
    const Tensor longer = filled(f64, {101}, {kind, 1, 2, 5});
    EXPECT_EQ(values_of(filled(f32, {3, 7}, {kind, 1, 2, 5})), values_of(longer.slice(0, 0, 21).cast(f32)));
    EXPECT_NE(values_of(filled(f64, {101}, {kind, 1, 2, 6})), values_of(longer));
  }
  EXPECT_EQ(filled(f64, {}, {Fill::Kind::uniform, 0, 1, 0}).item(), 0x6627e8 * 0x1p-24);
}

}  // namespace
}  // namespace weft::test
