// The cases of sorting and of the sequence operators.

#include <cmath>

#include "weft/graph/ops/math.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/views.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {
namespace {

const Expectations any_dtype = {.dtypes = {f32, f64, f16, i64, u8, boolean}};
const Expectations numbers = {.dtypes = some_numbers};
const Expectations with_ties = {.dtypes = {f32, f64, bf16, i64, u8, boolean}, .gradients = Gradients::compared};
const Expectations formula = {.dtypes = all_floats, .non_finite = NonFinite::alike};

const Shape ragged = {3, 0, 5, 1, 0, 5, 2};
const Shape other_ragged = {0, 0, 2, 4, 1, 1, 3};
const Shape filled = {3, 1, 5, 2};

Variables sorted_both_ways(const Variables& x) {
  return {sort(x[0]), argsort(x[0]), sort(x[0], 0, Order::descending), argsort(x[0], -1, Order::descending)};
}

Variables reductions(const Variables& x) { return {sequence::sum(x[0]), sequence::max(x[0]), sequence::min(x[0])}; }

// With the lengths, so that the offsets of a new axis are compared too.
Variables with_lengths(const Variable& y) { return {y, sequence::lengths(y)}; }

Variables many_operators(const Variables& x) {
  const Variable kept = sequence::filter(x[0], x[0] > 0);
  return {sequence::mean(x[0]), sequence::softmax(x[0]), sequence::past_value(sequence::reverse(kept)),
          sequence::unpack(sequence::concat({kept, sequence::slice(x[0], 1)})).padded};
}

}  // namespace

OperatorCases sorting_cases() {
  return {
      {"cumsum",
       {{{3, 7, 70}}},
       [](const Variables& x) { return Variables{cumsum(x[0]), cumsum(x[0], 0), cumsum(x[0], 1)}; },
       numbers},
      {"cumsum_large", {{{large}}}, [](const Variables& x) { return cumsum(x[0]); }},
      {"cumsum_empty", {{{3, 0}}}, [](const Variables& x) { return Variables{cumsum(x[0]), cumsum(x[0], 0)}; }},
      {"sort", {{{4, 3, 9}}}, sorted_both_ways},
      {"sort_with_ties", {tied({5, 41})}, sorted_both_ways, with_ties},
      {"sort_of_special_values",
       {{.shape = {2, 23}, .choices = {0.0, std::nan(""), -0.0, HUGE_VAL, 1, -HUGE_VAL, -std::nan("")}}},
       sorted_both_ways,
       {.gradients = Gradients::compared}},
      {"sort_large", {{{7, 3001}}}, sorted_both_ways, {.dtypes = {f32, i64}}},
      {"sort_empty", {{{0, 3}}}, sorted_both_ways},
      {"top_k",
       {{{3, 50}}},
       [](const Variables& x) {
         return Variables{top_k(x[0], 4).values, top_k(x[0], 2, 0).values, top_k(x[0], 0).values};
       }},
      {"top_k_with_ties",
       {tied({3, 50})},
       [](const Variables& x) { return Variables{top_k(x[0], 4).indices, top_k(x[0], 40).indices}; },
       with_ties},
  };
}

OperatorCases sequence_cases() {
  return {
      {"sequence_positions_and_lengths",
       {sequences(ragged, {{2}})},
       [](const Variables& x) { return with_lengths(sequence::positions(x[0])); }},
      {"sequence_first_and_last",
       {sequences(filled, {{2, 3}})},
       [](const Variables& x) { return Variables{sequence::first(x[0]), sequence::last(x[0])}; },
       any_dtype},
      {"sequence_reductions", {sequences(filled, {{2, 35}})}, reductions, numbers},
      {"sequence_reductions_with_ties_and_empty_sequences",
       {sequences(ragged, tied({3}))},
       reductions,
       {.dtypes = some_numbers, .gradients = Gradients::compared}},
      {"sequence_reductions_large", {sequences({1000, 3, 700}, {{67}})}, reductions},
      {"sequence_any_and_all",
       {sequences(ragged, mask({2}))},
       [](const Variables& x) { return Variables{sequence::max(x[0]), sequence::min(x[0])}; },
       {.dtypes = {boolean}}},
      {"sequence_mean",
       {sequences(ragged, {{2, 3}})},
       [](const Variables& x) { return sequence::mean(x[0]); },
       {.dtypes = all_floats}},
      {"sequence_broadcast",
       {sequences(ragged, {}), per_sequence({{7, 3}})},
       [](const Variables& x) { return sequence::broadcast(x[1], x[0]); },
       any_dtype},
      {"sequence_softmax",
       {sequences(ragged, {{3}})},
       [](const Variables& x) { return Variables{sequence::softmax(x[0]), sequence::log_softmax(x[0])}; },
       formula},
      {"sequence_reverse",
       {sequences(ragged, {{3}})},
       [](const Variables& x) { return sequence::reverse(x[0]); },
       any_dtype},
      {"sequence_past_and_future",
       {sequences(ragged, {{3}}), per_sequence({{7, 3}}), {{3}}},
       [](const Variables& x) {
         return Variables{sequence::past_value(x[0]), sequence::past_value(x[0], x[1], 2),
                          sequence::future_value(x[0], x[2]), sequence::future_value(x[0], 1, 4)};
       },
       {.dtypes = {f32, f64, i64}}},
      {"sequence_gather",
       {sequences({3, 4, 0, 3}, {{2}}), sequences({5, 0, 0, 2}, indices({}, 3, i32), "picks")},
       [](const Variables& x) { return sequence::gather(x[0], x[1]); },
       any_dtype},
      {"sequence_conv",
       {sequences(ragged, {{3}}), {{4, 3, 3}}, {{4}}, {{2, 3, 4}}},
       [](const Variables& x) {
         return Variables{sequence::conv(x[0], x[1], x[2]), sequence::conv(x[0], x[3]),
                          sequence::conv(x[0], x[1], x[2], {.dilation = 2, .causal = true})};
       },
       {.non_finite = NonFinite::alike}},
      {"sequence_reconcile",
       {sequences(ragged, {{3}}), sequences(ragged, {{3}}, "other")},
       [](const Variables& x) { return x[0] * reconcile(x[1], x[0]); }},
  };
}

OperatorCases new_axis_cases() {
  return {
      {"sequence_range",
       {sequences(ragged, {})},
       [](const Variables& x) { return with_lengths(sequence::range(sequence::lengths(x[0]) * 2)); }},
      {"sequence_slice",
       {sequences(ragged, {{3}})},
       [](const Variables& x) {
         return Variables{sequence::slice(x[0], 1), sequence::slice(x[0], -2), sequence::slice(x[0], 1, -1),
                          sequence::slice(x[0], 4, 2), sequence::lengths(sequence::slice(x[0], 0, 2))};
       },
       any_dtype},
      {"sequence_concat",
       {sequences(ragged, {{3}}), sequences(other_ragged, {{3}}, "other")},
       [](const Variables& x) { return with_lengths(sequence::concat({x[0], x[1], x[0]})); },
       {.dtypes = {f32, f64, i64}}},
      {"sequence_filter",
       {sequences(ragged, {{3}}), sequences(ragged, mask({}))},
       [](const Variables& x) { return with_lengths(sequence::filter(x[0], x[1])); },
       any_dtype},
      {"sequence_filter_twice_and_reduce",
       {sequences({9, 0, 14, 1}, {})},
       [](const Variables& x) {
         const Variable some = sin(sequence::filter(x[0], x[0] > -1));
         const Variable fewer = sequence::filter(some, some < 0.7);
         return Variables{sequence::softmax(fewer), sequence::mean(fewer) * sequence::sum(x[0]), cos(x[0])};
       },
       {.non_finite = NonFinite::alike}},
      {"sequence_pack",
       {per_sequence({{4, 5, 2}}), per_sequence({.shape = {4}, .dtype = i32, .choices = {2, 0, 5, 1}})},
       [](const Variables& x) { return with_lengths(sequence::pack(x[0], x[1])); },
       any_dtype},
      {"sequence_unpack",
       {sequences(ragged, {{2}})},
       [](const Variables& x) {
         const auto [padded, mask] = sequence::unpack(x[0], {.fill = 1});
         return Variables{padded, mask, sequence::pack_like(flip(padded, 1), x[0])};
       },
       {.dtypes = {f32, f64, i64}}},
      {"sequence_unpack_to_a_length",
       {sequences(ragged, {{2}})},
       [](const Variables& x) {
         const auto [padded, mask] = sequence::unpack(x[0], {.length = 6});
         return Variables{padded, mask, sequence::pack_like(cumsum(padded, 1), x[0])};
       }},
      {"sequence_operators_on_empty_sequences", {sequences({0, 0}, {})}, many_operators},
      {"sequence_operators_on_an_empty_batch", {sequences({}, {})}, many_operators},
  };
}

}  // namespace weft::test
