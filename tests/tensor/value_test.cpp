#include "weft/tensor/value.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "weft/tensor/storage.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;

// The tokens 0 to 5, in pairs: two of them, none, and one.
Value ragged() { return Value::from_tokens(counting(f32, {3, 2}), {2, 0, 1}); }

TEST(Sequences, ComeFromListsPaddingOrBuffers) {
  const Tensor tokens = counting(f32, {3, 2});
  const Tensor padded = Tensor::from<float>({3, 2, 2}, {0, 1, 2, 3, 9, 9, 9, 9, 4, 5, 9, 9});
  for (const Value& value :
       {ragged(), Value::from_padded(padded, {2, 0, 1}), Value::from_padded(scattered(padded), {2, 0, 1}),
        Value::from_sequences({scattered(tokens.slice(0, 0, 2)), tokens.slice(0, 0, 0), tokens.slice(0, 2, 3)}),
        Value::packed(scattered(tokens), scattered(Tensor::from<int64_t>({4}, {0, 2, 2, 3})))}) {
    EXPECT_EQ(value.sequence_count(), 3);
    EXPECT_THAT(value.lengths(), ElementsAre(2, 0, 1));
    EXPECT_THAT(values_of(value.data()), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_THAT(values_of(value.sequence(2)), ElementsAre(4, 5));
    EXPECT_EQ(value.padded().shape(), (Shape{3, 2, 2}));
    EXPECT_THAT(values_of(value.padded()), ElementsAre(0, 1, 2, 3, 0, 0, 0, 0, 4, 5, 0, 0));
    EXPECT_THAT(values_of(value.mask()), ElementsAre(1, 1, 0, 0, 1, 0));
  }
}

TEST(Sequences, ViewTheCallersMemoryAndStayReadOnly) {
  const std::array<float, 4> memory = {1, 2, 3, 4};
  for (const Value& value : {Value::from_tokens(Tensor::wrap(memory.data(), {4}), {2, 2}),
                             Value::from_padded(Tensor::wrap(memory.data(), {2, 2}), {2, 2})}) {
    EXPECT_EQ(value.data().data<const float>(), memory.data());
    EXPECT_EQ(value.padded().data<const float>(), memory.data());
    EXPECT_TRUE(value.data().is_read_only() && value.sequence(1).is_read_only() && value.padded().is_read_only());
  }
  const Value copied = Value::from_padded(Tensor::wrap(memory.data(), {2, 2}), {1, 2});
  EXPECT_TRUE(copied.data().is_read_only() && copied.padded().is_read_only() && copied.mask().is_read_only());
}

TEST(Sequences, MayBeEmpty) {
  EXPECT_EQ(Value::from_tokens(Tensor::empty(i64, {0, 3}), {}).padded().shape(), (Shape{0, 0, 3}));
  EXPECT_EQ(Value::from_padded(Tensor::zeros(i64, {2, 5}), {0, 0}).mask().shape(), (Shape{2, 0}));
}

TEST(Sequences, UnpackOnceWhenFirstAskedFromAnyThread) {
  const Tensor tokens = counting(f32, {3000});
  const Value value = Value::from_tokens(tokens, {1000, 2000});
  tokens.data<float>()[0] = 7;
  std::array<const float*, 8> seen{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (const float*& first : seen)
      threads.emplace_back([&first, value] { first = value.padded().data<const float>(); });
  }
  const int64_t allocations = Storage::allocation_count();
  EXPECT_THAT(seen, Each(value.unpack().data<const float>()));
  EXPECT_EQ(*seen[0], 7);
  EXPECT_EQ(value.mask().size(), 4000);
  EXPECT_EQ(Storage::allocation_count(), allocations);
}

TEST(Sequences, CheckTheExpectedShape) {
  EXPECT_EQ(ragged().unpack({3, 2, 2}).size(), 12);
  EXPECT_ERROR(ragged().unpack({3, 4, 2}), "unpack to [3, 4, 2], but these unpack to [3, 2, 2]");
}

TEST(Sequences, UnpackInStrictModeOnlyOnRequestOrForFree) {
  set_strict_unpacking(true);
  const Value value = ragged();
  EXPECT_ERROR(value.padded(), "strict mode forbids copying packed float32[3, 2] to the padded [3, 2, 2]");
  EXPECT_ERROR(value.mask(), "call `unpack` first");
  EXPECT_NO_THROW(value.unpack());
  EXPECT_NO_THROW(value.mask());
  EXPECT_NO_THROW(Value::from_tokens(counting(f32, {3, 2}), {3}).padded());
  EXPECT_NO_THROW(Value::from_tokens(counting(f32, {3, 2}), {1, 1, 1}).padded());
  set_strict_unpacking(false);
}

TEST(Sequences, RefuseWhatDoesNotFit) {
  const Tensor tokens = counting(f32, {3, 2});
  EXPECT_ERROR(Value::from_tokens(tokens, {1, 1}), "must end at the token count, 3, but end at 2");
  EXPECT_ERROR(Value::from_tokens(tokens, {3, -1, 1}), "sequence 1 has the length -1");
  EXPECT_ERROR(Value::from_tokens(Tensor::scalar(1.0F), {1}), "but are a scalar");
  EXPECT_ERROR(Value::from_padded(tokens, {1, 3, 0}), "sequence 1 has the length 3, but must have 0 to 2");
  EXPECT_ERROR(Value::from_padded(tokens, {1}), "must be [1, time, ...] for 1 lengths, but are [3, 2]");
  EXPECT_ERROR(Value::from_sequences({}), "has no type");
  EXPECT_ERROR(Value::from_sequences({tokens, counting(f32, {3})}), "sequence 1 is float32[3]");
  EXPECT_ERROR(Value::from_sequences({tokens, tokens.cast(f64)}), "sequence 1 is float64[3, 2]");
  EXPECT_ERROR(ragged().sequence(3), "no sequence 3 among 3");
  EXPECT_ERROR(Value(tokens).padded(), "is a plain tensor");
}

}  // namespace
}  // namespace weft::test
