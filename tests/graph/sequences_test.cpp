// What sorting and the sequence operators mean. The table of operator cases checks their kernels and gradients.

#include <gtest/gtest.h>

#include "weft/graph/control_primitives.h"
#include "weft/tests/graph/graphs.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Lists = std::vector<Numbers>;

Value batch_of(const Lists& lists) {
  std::vector<Tensor> tensors;
  for (const Numbers& list : lists) tensors.push_back(Tensor::from({std::ssize(list)}, list));
  return Value::from_sequences(tensors);
}

Lists lists_of(const Value& value) {
  Lists lists;
  for (int64_t i = 0; i < value.sequence_count(); ++i) lists.push_back(values_of(value.sequence(i)));
  return lists;
}

TEST(Sorting, KeepsTiesInOrderAndNanAtTheTop) {
  const Variable x = numbers({5}, {2, NAN, 1, 2, -HUGE_VAL});
  EXPECT_THAT(computed(argsort(x)), ElementsAre(4, 2, 0, 3, 1));
  EXPECT_THAT(computed(argsort(x, 0, Order::descending)), ElementsAre(1, 0, 3, 2, 4));
  EXPECT_THAT(computed(sort(x)), is_near({-HUGE_VAL, 1, 2, 2, NAN}));
  const Variable matrix = numbers({3, 2}, {1, 6, 5, 2, 3, 4});
  EXPECT_THAT(computed(top_k(matrix, 2, 0).values), ElementsAre(5, 6, 3, 4));
  EXPECT_THAT(computed(top_k(matrix, 1).indices), ElementsAre(1, 0, 1));
  EXPECT_THAT(computed(cumsum(matrix, 0)), ElementsAre(1, 6, 6, 8, 9, 12));
  EXPECT_ERROR(top_k(matrix, 3), "expected a count of 0 to 2");
  const Variable any = floats({"n"});
  EXPECT_ERROR(evaluate(Function({any}, {top_k(any, 3).values}), {counting(f32, {2})}), "a count of 0 to 2, but got 3");
}

class Sequence : public testing::Test {
 protected:
  Value run(const Variable& result, const Lists& of_x, const Lists& of_y) const {
    return evaluate(Function({x, y}, {result}), {batch_of(of_x), batch_of(of_y)})[0];
  }
  Value run(const Variable& result) const { return run(result, {{1, 2, 3}, {}, {5, 4}}, {{7}, {8, 9}, {}}); }
  Lists lists(const Variable& result) const { return lists_of(run(result)); }
  Numbers flat(const Variable& result) const { return values_of(run(result).data()); }

  const Variable x = input("x", sequence_of(f64));
  const Variable y = input("y", sequence_of(f64, {}, "target"));
};

TEST_F(Sequence, Measures) {
  EXPECT_THAT(flat(sequence::lengths(x)), ElementsAre(3, 0, 2));
  EXPECT_EQ(lists(sequence::positions(x)), (Lists{{0, 1, 2}, {}, {0, 1}}));
  EXPECT_EQ(lists(sequence::range(sequence::lengths(y) + 1)), (Lists{{0, 1}, {0, 1, 2}, {0}}));
  EXPECT_ERROR(run(sequence::range(sequence::lengths(y) - 1)), "negative or over 2^31 for sequence 2");
}

TEST_F(Sequence, Reduces) {
  EXPECT_THAT(flat(sequence::sum(x)), ElementsAre(6, 0, 9));
  EXPECT_THAT(flat(sequence::mean(x)), ElementsAre(2, 0, 4.5));
  EXPECT_THAT(flat(sequence::max(x)), ElementsAre(3, -HUGE_VAL, 5));
  EXPECT_THAT(flat(sequence::min(x)), ElementsAre(1, HUGE_VAL, 4));
  EXPECT_THAT(flat(sequence::first(sequence::concat({x, y}))), ElementsAre(1, 8, 5));
  EXPECT_THAT(flat(sequence::last(sequence::concat({x, y}))), ElementsAre(7, 9, 4));
  EXPECT_THAT(error_of([&] { run(sequence::last(x)); }), AllOf(HasSubstr(here()), HasSubstr("no token in sequence 1")));
}

TEST_F(Sequence, NormalizesOverTime) {
  const Numbers shares = {1. / 6, 2. / 6, 3. / 6, 5. / 9, 4. / 9};
  EXPECT_THAT(flat(sequence::softmax(log(x) + 1000)), is_near(shares));
  EXPECT_THAT(flat(exp(sequence::log_softmax(log(x) + 1000))), is_near(shares));
}

TEST_F(Sequence, MovesTokens) {
  EXPECT_EQ(lists(sequence::reverse(x)), (Lists{{3, 2, 1}, {}, {4, 5}}));
  EXPECT_EQ(lists(sequence::past_value(x)), (Lists{{0, 1, 2}, {}, {0, 5}}));
  EXPECT_EQ(lists(sequence::future_value(x, sequence::sum(x), 2)), (Lists{{3, 6, 6}, {}, {9, 9}}));
  EXPECT_EQ(lists(sequence::broadcast(sequence::sum(x), y)), (Lists{{6}, {0, 0}, {}}));
}

TEST_F(Sequence, CutsAndJoins) {
  EXPECT_EQ(lists(sequence::slice(x, 1)), (Lists{{2, 3}, {}, {4}}));
  EXPECT_EQ(lists(sequence::slice(x, -9, -1)), (Lists{{1, 2}, {}, {5}}));
  EXPECT_EQ(lists(sequence::slice(x, 2, 1)), (Lists{{}, {}, {}}));
  EXPECT_EQ(lists(sequence::concat({y, x})), (Lists{{7, 1, 2, 3}, {8, 9}, {5, 4}}));
  EXPECT_EQ(lists(sequence::find(not_equal(x, 2))), (Lists{{0, 2}, {}, {0, 1}}));
  EXPECT_EQ(lists(sequence::filter(x * 10, equal(remainder(x, 2), 0))), (Lists{{20}, {}, {40}}));
  EXPECT_EQ(lists(sequence::positions(sequence::slice(x, 1))), (Lists{{0, 1}, {}, {0}}));
  EXPECT_ERROR(run(sequence::gather(x, sequence::positions(y))), "outside its sequence at token 1");
}

TEST_F(Sequence, PacksAndUnpacks) {
  const auto [padded, mask] = sequence::unpack(x, {.fill = -1});
  EXPECT_THAT(flat(padded), ElementsAre(1, 2, 3, -1, -1, -1, 5, 4, -1));
  EXPECT_THAT(flat(mask), ElementsAre(1, 1, 1, 0, 0, 0, 1, 1, 0));
  EXPECT_EQ(lists(sequence::pack(padded, sequence::lengths(y))), (Lists{{1}, {-1, -1}, {}}));
  EXPECT_EQ(lists(x + sequence::pack_like(padded, x)), (Lists{{2, 4, 6}, {}, {10, 8}}));
  EXPECT_ERROR(run(sequence::pack(padded, sequence::lengths(y) * 2)), "beyond the padded axis for sequence 1");
  EXPECT_ERROR(run(sequence::unpack(x, {.length = 2}).padded), "too short for sequence 0");
  EXPECT_ERROR(run(sequence::pack_like(sequence::unpack(y).padded, x)), "too short for sequence 0");
}

TEST_F(Sequence, ConvolvesWithinBoundaries) {
  const Variable column = unsqueeze(x, 1);
  const Variable digits = numbers({1, 1, 3}, {100, 10, 1});
  EXPECT_EQ(lists(sequence::conv(column, digits)), (Lists{{12, 123, 230}, {}, {54, 540}}));
  EXPECT_EQ(lists(sequence::conv(column, digits, numbers({1}, {0.5}), {.dilation = 2, .causal = true})),
            (Lists{{1.5, 2.5, 13.5}, {}, {5.5, 4.5}}));

  const Variable channels = stack({x, sin(x)}, 1);
  const Variable convolved = sequence::conv(3, 4)(channels);
  const Variables parameters = Function({x}, {convolved}).parameters();
  const Variable dense = conv(transpose(sequence::unpack(channels).padded), parameters[0], parameters[1],
                              {.padding = 1, .padding_after = 2});
  EXPECT_THAT(flat(convolved), is_near(flat(sequence::pack_like(transpose(dense), x))));
}

TEST_F(Sequence, CountsOnlyRealTokensInStatistics) {
  EXPECT_THAT(flat(mean(x)), ElementsAre(3));
  const Function normalize({x}, {batch_norm({.epsilon = 0})(unsqueeze(x, 1))});
  Executor executor(Program(normalize, {.mode = Mode::training}));
  const double unit = std::sqrt(0.5);
  EXPECT_THAT(values_of(executor.run({batch_of({{1, 2, 3}, {}, {5, 4}})})[0].data()),
              is_near({-2 * unit, -unit, 0, 2 * unit, unit}));
}

TEST_F(Sequence, KeepsUnrelatedAxesApart) {
  EXPECT_THAT(error_of([&] { x + y; }),
              AllOf(HasSubstr(here()), HasSubstr(R"("time" and "target" are unrelated)"), HasSubstr("`reconcile`")));
  EXPECT_ERROR(sequence::slice(x, 1) + x, "are unrelated");
  EXPECT_EQ(lists_of(run(x + reconcile(y, x), {{1}, {2, 3}}, {{10}, {20, 30}})), (Lists{{11}, {22, 33}}));
  EXPECT_ERROR(run(reconcile(y, x), {{}, {1}, {2, 3}}, {{}, {1, 2}, {3}}), "differ in the length of sequence 1");
  const Variable later = sequence::slice(x, 1);
  EXPECT_EQ(lists(later - reconcile(sequence::slice(x, 0, -1), later)), (Lists{{1, 1}, {}, {-1}}));
}

TEST_F(Sequence, ChecksTheValuesOfARun) {
  const Variable same_axis = input("same axis", sequence_of(f64));
  const Function add({x, same_axis}, {x + same_axis});
  EXPECT_ERROR(evaluate(add, {batch_of({{1}, {2, 3}}), batch_of({{1, 2}, {3}})}), "their sequences differ in length");
  EXPECT_ERROR(evaluate(add, {batch_of({{1}}), counting(f64, {1})}), "expected sequences");
  EXPECT_ERROR(run(x, {{1}, {2}}, {{1}}), "expected 2 sequences like the other inputs, got 1");
}

TEST_F(Sequence, ChecksTypes) {
  EXPECT_EQ(to_string(sequence_of(f32, {3}, "source")), "float32[source, 3]");
  EXPECT_TRUE(is_sequence(sequence::slice(x, 1)) && !is_sequence(sequence::sum(x)));
  EXPECT_ERROR(sequence_of(f32, {}, "batch"), "a sequence axis needs a name");
  EXPECT_ERROR(sequence::sum(floats({4})), "sequence::sum " + here() + ": expected x to be sequences");
  EXPECT_ERROR(sequence::broadcast(floats({4}), x), "expected a row for each sequence");
  EXPECT_ERROR(sequence::filter(x, y > 0), "are unrelated");
  EXPECT_ERROR(sequence::find(x), "expected the condition to be bool");
  EXPECT_ERROR(sequence::past_value(x, 0, 0), "steps, but got 0");
  EXPECT_ERROR(sequence::concat({x, cast(y, f32)}), "float32");
  EXPECT_ERROR(sequence::lengths(zeros_like(sequence::slice(x, 1))), "does not depend on the operator that made");
}

TEST_F(Sequence, NeedsNoNewSizeWhereTheAxisStays) {
  const Variable kept = sequence::softmax(sequence::reverse(sequence::past_value(x, sequence::last(x))));
  EXPECT_EQ(count_of(op::range, {lstm(2)(unsqueeze(reconcile(kept, y), 1))}), 0);
}

TEST_F(Sequence, FunctionsApplyToOtherSequencesAgainAndAgain) {
  const auto add = [](const Variables& in, const Variables& sums) {
    return ScanResult{{in[0] + sums[0]}, {in[0] + sums[0]}};
  };
  const Function sums_of_tail({x}, scan({sequence::slice(x, 1)}, {scalar(0, f64)}, add).outputs);
  const Variable joined = sequence::concat({x, y});
  EXPECT_EQ(lists(sequence::concat({sums_of_tail(x * 2), sums_of_tail(y), sums_of_tail(x)})),
            (Lists{{4, 10, 2, 5}, {9}, {8, 4}}));
  EXPECT_EQ(lists(sums_of_tail(sums_of_tail(joined))), (Lists{{5, 17}, {}, {}}));

  const Function large({x}, {sequence::filter(x, x > 4)});
  EXPECT_EQ(lists(sequence::concat({large(x * 2), large(y), large(x)})), (Lists{{6, 7}, {8, 9}, {10, 8, 5}}));
  EXPECT_EQ(lists(Function({x}, {sequence::positions(x)})(joined)), (Lists{{0, 1, 2, 3}, {0, 1}, {0, 1}}));
  EXPECT_ERROR(sums_of_tail(numbers({2}, {1, 2})), "expected a sequence for the axis time");
}

TEST_F(Sequence, ClonesShareAProgramWithTheirOriginal) {
  const Function tail({x}, {sequence::slice(x * parameter("scale", Tensor::scalar(2.0)), 1)});
  EXPECT_EQ(lists(sequence::concat({tail.output(), tail.clone(Cloning::freeze)(x)})),
            (Lists{{4, 6, 4, 6}, {}, {8, 8}}));
}

}  // namespace
}  // namespace weft::test
