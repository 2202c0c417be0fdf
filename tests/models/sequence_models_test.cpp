#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"
#include "weft/training/runs/model_size.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

Value random_words(int64_t count, const std::vector<int64_t>& lengths) {
  return Value::from_tokens(random_tensor(i64, {count}, 0, 6, 1), lengths);
}

TEST(SequenceModels, HaveAsManyParametersAsPyTorchs) {
  const Variable words = input("word", sequence_of(i64));
  const auto count = [&](const Layer& model) { return trainable_count(Function({words}, {model(words)})); };
  EXPECT_EQ(count(tagger()), 2'079'249);
  EXPECT_EQ(count(custom_cell_tagger()), 1'680'145);
  EXPECT_EQ(count(transformer_tagger()), 5'854'993);
  EXPECT_ERROR(tagger()(input("word", {i64, {"batch"}})), "the model takes sequences");
}

TEST(SequenceModels, TheFlopsOfATokenIncludeItsRecurrence) {
  const Variable words = input("word", sequence_of(i64));
  const double products = 2 * (2 * (128 + 256) * 1024 + 512 * 17);
  const double flops = smallest_run_flops(Function({words}, {tagger()(words)})).value_or(0);
  EXPECT_GE(flops, products);
  EXPECT_LT(flops, 1.05 * products);
}

TEST(SequenceModels, GreedyDecodingWritesWhatTheLogitsRankFirst) {
  const Variable source = input("source", sequence_of(i64));
  const Variable target = input("target", sequence_of(i64, {}, "target_time"));
  const Value words = random_words(20, {5, 1, 7, 3, 4});
  std::set<int64_t> lengths;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    set_seed(seed);
    const auto [logits, decoded] = encoder_decoder(
        source, target, {.vocabulary = 6, .classes = 4, .embedding = 8, .width = 4, .end = 2, .max_length = 6});
    const Value written = Executor(Program(Function({source}, {decoded}))).run({words}).front();
    const Value ranked = Executor(Program(Function({source, target}, {argmax(logits)}))).run({words, written}).front();
    EXPECT_EQ(values_of(ranked.data()), values_of(written.data()));
    for (int64_t i = 0; i < written.sequence_count(); ++i) {
      const std::vector<double> tokens = values_of(written.sequence(i));
      EXPECT_EQ(std::ssize(tokens), std::min<int64_t>(std::ranges::find(tokens, 2) - tokens.begin() + 1, 6));
      lengths.insert(std::ssize(tokens));
    }
  }
  EXPECT_GT(lengths.size(), 1);
}

}  // namespace
}  // namespace weft::test
