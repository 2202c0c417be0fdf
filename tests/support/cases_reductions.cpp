#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {
namespace {

struct Reduction {
  std::string name;
  Variable (*apply)(const Operand&, const Axes&, bool);
  DTypes dtypes;
  double low = -2;
  double high = 2;
  NonFinite non_finite = NonFinite::exact;
};

struct Pattern {
  std::string name;
  Shape shape;
  Axes axes;
};

OperatorCase case_of(const Reduction& reduction, const Pattern& pattern, const DTypes& dtypes) {
  const bool keep_dims = pattern.shape.size() % 2 == 0;
  return {reduction.name + "_" + pattern.name,
          {{pattern.shape, reduction.low, reduction.high}},
          [apply = reduction.apply, axes = pattern.axes, keep_dims](const Variables& x) {
            return apply(x[0], axes, keep_dims);
          },
          {.dtypes = dtypes, .non_finite = reduction.non_finite}};
}

void add_patterns(OperatorCases& cases) {
  const Reduction sums = {"sum", sum, all_numbers};
  const Reduction maxima = {"max", max, all_numbers};
  const std::vector<Reduction> reductions = {
      sums,
      maxima,
      {"min", min, all_numbers},
      {"prod", prod, some_numbers, 0.8, 1.2, NonFinite::alike},
      {"mean", mean, all_floats},
      {"variance", variance, all_floats, -2, 2, NonFinite::alike},
      {"log_sum_exp", log_sum_exp, all_floats, -9, 9, NonFinite::alike},
  };
  for (const Reduction& reduction : reductions) {
    cases.push_back(case_of(reduction, {"rows", {35, 37}, {-1}}, reduction.dtypes));
    cases.push_back(case_of(reduction, {"columns", {35, 37}, {0}}, reduction.dtypes));
    cases.push_back(case_of(reduction, {"outer_axes", {3, 5, 7}, {2, 0}}, wide_floats));
    cases.push_back(case_of(reduction, {"single_elements", {5, 1}, {1}}, wide_floats));
    cases.push_back(case_of(reduction, {"to_empty", {0, 3}, {1}}, wide_floats));
  }
  const std::vector<Pattern> patterns = {
      {"middle_axis", {3, 5, 19}, {1}},
      {"alternate_axes", {2, 3, 4, 5, 3}, {1, 3}},
      {"long_rows", {2, 2053}, {1}},
      {"long_columns", {2, 2053}, {0}},
      {"large_vector", {large}, {0}},
      {"large_short_rows", {large / 3, 3}, {1}},
      {"large_few_columns", {large / 3, 3}, {0}},
      {"large_few_rows", {3, large / 3}, {1}},
      {"large_many_columns", {67, 2053}, {0}},
      {"large_channels", {9, 16, 31, 33}, {0, 2, 3}},
  };
  for (const Pattern& pattern : patterns) {
    cases.push_back(case_of(sums, pattern, {f32, f64, i32}));
    cases.push_back(case_of(maxima, pattern, {f32}));
  }
}

Variables all_reductions(const Variables& x) { return {sum(x[0]), prod(x[0]), max(x[0]), min(x[0])}; }

Variables both_positions(const Variables& x) {
  return {argmax(x[0]), argmin(x[0]), argmax(x[0], 0, true), argmin(x[0], 0)};
}

}  // namespace

OperatorCases reduction_cases() {
  const Expectations alike = {.non_finite = NonFinite::alike};
  OperatorCases cases = {
      {"reduce_everything",
       {{{3, 2, 3}, 0.5, 1.5}},
       all_reductions,
       {.dtypes = some_numbers, .non_finite = NonFinite::alike}},
      {"reduce_scalar", {{{}}}, all_reductions, {.dtypes = some_numbers}},
      {"reduce_nothing", {{{3, 0}}}, all_reductions, {.dtypes = all_numbers, .gradients = Gradients::compared}},
      {"reduce_nothing_between_kept_axes",
       {{{0, 2, 3, 2, 200}}},
       [](const Variables& x) { return prod(x[0], {0, 2, 4}); }},
      {"sum_of_empty_rows", {{{3, 0}}}, [](const Variables& x) { return sum(x[0] * 2, {1}); }},
      {"mean_of_everything", {{{3, 347}}}, [](const Variables& x) { return mean(x[0]); }, {.dtypes = all_floats}},
      // The sum itself is past the range of float16, and far past the precision of both halves.
      {"mean_of_large_positive",
       {positive({large})},
       [](const Variables& x) { return mean(x[0]); },
       {.dtypes = all_floats, .gradients = Gradients::none}},
      {"prod_with_zeros",
       {{.shape = {3, 3}, .choices = {2, 3, 4, 0, 2, 3, 0, 5, 0}}},
       [](const Variables& x) { return prod(x[0], {1}); },
       {.gradients = Gradients::compared, .non_finite = NonFinite::alike}},
      {"extremes_of_ties",
       {tied({5, 9})},
       [](const Variables& x) { return Variables{max(x[0], {1}), min(x[0], {0})}; },
       {.gradients = Gradients::compared}},
      {"log_sum_exp_of_huge", {{{5, 9}, 900, 1000}}, [](const Variables& x) { return log_sum_exp(x[0], {1}); }, alike},
      {"positions", {{{35, 37}}}, both_positions, {.dtypes = all_numbers}},
      {"positions_of_ties", {tied({5, 9})}, both_positions},
      {"positions_large", {{{67, 2053}}}, both_positions, {.dtypes = {f32}}},
      {"sum_of_products",
       {{{35, 37}}, {{37}}},
       [](const Variables& x) { return sum(x[0] * x[1], {1}); },
       {.dtypes = some_numbers}},
      {"sum_of_comparisons", {{{35, 37}}}, [](const Variables& x) { return sum(cast(x[0] > 0, i64), {0}); }},
      {"reductions_of_one_value",
       {{{35, 37}}},
       [](const Variables& x) {
         const Variable y = tanh(x[0]);
         return Variables{y, sum(y, {0}), sum(y * y, {0}), max(y, {1}), sum(y)};
       },
       alike},
      {"reduction_fed_back",
       {{{35, 37}}},
       [](const Variables& x) { return x[0] * sum(x[0] - mean(x[0], {1}, true), {0}); },
       alike},
      {"reductions_of_views",
       {{{9, 11, 13}}},
       [](const Variables& x) {
         return Variables{sum(transpose(x[0], {2, 0, 1}), {1}), max(flip(x[0], 2), {2}),
                          sum(slice(x[0], 2, 1, 13, 3), {0, 2})};
       },
       {.dtypes = some_numbers}},
      {"reductions_of_broadcast",
       {{{5, 1}}},
       [](const Variables& x) {
         const Variable wide = broadcast(x[0], {3, 5, 19});
         return Variables{sum(wide, {2}), sum(wide, {0, 1}), max(wide, {0})};
       }},
  };
  add_patterns(cases);
  return cases;
}

}  // namespace weft::test
