#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/markers.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/views.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/operator_cases.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

// Integer dtypes saturate, so the huge numbers become their extremes.
const std::vector<double> edges = {0, -0.0, 1, -1,  0.5,  -0.5,  1.5,  2,     -2,       2.5,       -2.5,
                                   3, -3,   7, 100, -100, 1e-30, 1e30, -1e30, HUGE_VAL, -HUGE_VAL, NAN};

// The edges, and both signs of eight magnitudes in each decade from 1e-9 to 1e9.
InputSpec every_magnitude() {
  std::vector<double> values = edges;
  for (int step = -72; step <= 72; ++step) {
    for (const double sign : {1, -1}) values.push_back(sign * std::pow(10, step / 8.0));
  }
  return {.shape = {std::ssize(values)}, .choices = values};
}

struct Unary {
  std::string name;
  Variable (*apply)(const Operand&);
  double low = -3;
  double high = 3;
  DTypes dtypes = all_floats;
};

void add_unary(OperatorCases& cases) {
  const std::vector<Unary> table = {
      {"negate", operator-, -3, 3, all_numbers},
      {"abs", abs, -3, 3, all_numbers},
      {"sign", sign, -3, 3, all_numbers},
      {"square", square, -3, 3, all_numbers},
      {"relu", relu, -3, 3, all_numbers},
      {"floor", floor},
      {"ceil", ceil},
      {"round", round},
      {"sqrt", sqrt, 0.1, 9},
      {"rsqrt", rsqrt, 0.1, 9},
      {"exp", exp},
      {"expm1", expm1},
      {"log", log, 0.1, 9},
      {"log1p", log1p, -0.9, 9},
      {"sin", sin, -9, 9},
      {"cos", cos, -9, 9},
      {"tan", tan, -1.3, 1.3},
      {"asin", asin, -0.9, 0.9},
      {"acos", acos, -0.9, 0.9},
      {"atan", atan},
      {"sinh", sinh},
      {"cosh", cosh},
      {"tanh", tanh},
      {"sigmoid", sigmoid, -9, 9},
      {"erf", erf},
      {"is_nan", is_nan},
      {"is_finite", is_finite},
  };
  for (const Unary& unary : table) {
    const Builder build = [apply = unary.apply](const Variables& x) { return apply(x[0]); };
    cases.push_back(
        {unary.name, {{{3, 347}, unary.low, unary.high}}, build, {.dtypes = unary.dtypes, .is_one_rounding = true}});
    cases.push_back({unary.name + "_edges",
                     {every_magnitude()},
                     build,
                     {.dtypes = unary.dtypes, .gradients = Gradients::none, .is_one_rounding = true}});
  }
}

struct Binary {
  std::string name;
  Variable (*apply)(const Operand&, const Operand&);
  double low = -2;
  DTypes dtypes = all_numbers;
};

void add_binary(OperatorCases& cases) {
  const std::vector<Binary> table = {
      {"add", operator+ },
       {"subtract", operator- },
        {"multiply", operator* }, {"divide", operator/, 0.5}, {"remainder", remainder, 0.5}, {"pow", pow, 0.5},
         {"maximum", maximum}, {"minimum", minimum}, {"equal", equal, -2, all_dtypes},
         {"not_equal", not_equal, -2, all_dtypes},
         {"less", operator<},
          {"less_equal", operator<= }, {"greater", (operator>)},
           {
               "greater_equal",
               operator>= },
               {"logical_and", logical_and, 0, {boolean}},
               {"logical_or", logical_or, 0, {boolean}},
          };
  const int64_t count = std::ssize(edges);
  for (const Binary& binary : table) {
    const Builder build = [apply = binary.apply](const Variables& x) { return apply(x[0], x[1]); };
    const InputSpec operand = {{3, 347}, binary.low, 2};
    // The gradient of a remainder rounds a quotient down, which is no place for 8 bits of precision.
    cases.push_back({binary.name,
                     {operand, operand},
                     build,
                     {.dtypes = binary.name == "remainder" ? wide_floats : binary.dtypes, .is_one_rounding = true}});
    cases.push_back({binary.name + "_edges",
                     {{.shape = {count, 1}, .choices = edges}, {.shape = {count}, .choices = edges}},
                     build,
                     {.dtypes = binary.dtypes, .gradients = Gradients::none, .is_one_rounding = true}});
  }
}

void add_casts(OperatorCases& cases) {
  const Builder to_every_dtype = [](const Variables& x) {
    Variables results;
    for (const DType dtype : all_dtypes) results.push_back(cast(x[0], dtype));
    return results;
  };
  cases.push_back({"cast_edges",
                   {every_magnitude()},
                   to_every_dtype,
                   {.dtypes = all_dtypes, .gradients = Gradients::none, .is_one_rounding = true}});
  cases.push_back({"cast",
                   {{{1031}}},
                   to_every_dtype,
                   {.dtypes = all_dtypes, .gradients = Gradients::none, .is_one_rounding = true}});
  cases.push_back({"cast_gradient",
                   {{{1031}}},
                   [](const Variables& x) { return square(cast(x[0], f64)); },
                   {.dtypes = all_floats}});
  // A cast that loses bits must survive fusion and simplification.
  cases.push_back({"cast_round_trips",
                   {{{1031}, -9, 9}},
                   [](const Variables& x) {
                     return Variables{cast(cast(x[0], bf16), x[0].dtype()), cast(cast(x[0], i8), x[0].dtype())};
                   },
                   {.gradients = Gradients::none, .is_one_rounding = true}});
}

// Each operand has, or lacks, each of three axes.
void add_broadcasts(OperatorCases& cases) {
  const Builder build = [](const Variables& x) { return x[0] * x[1] - x[1]; };
  const auto shape_of = [](int axes) {
    return Shape{(axes & 4) != 0 ? 3 : 1, (axes & 2) != 0 ? 5 : 1, (axes & 1) != 0 ? 19 : 1};
  };
  for (int a = 0; a < 8; ++a) {
    for (int b = 0; b < 8; ++b) {
      if ((a | b) == 7) cases.push_back({text("broadcast_{:03b}_{:03b}", a, b), {{shape_of(a)}, {shape_of(b)}}, build});
    }
  }
  const auto add = [&](const std::string& name, const Shape& a, const Shape& b) {
    const bool is_large = std::max(element_count(a), element_count(b)) > large / 2;
    cases.push_back({"broadcast_" + name, {{a}, {b}}, build, {.dtypes = is_large ? wide_floats : some_numbers}});
  };
  add("scalars", {}, {});
  add("scalar", {}, {1025});
  add("lower_rank", {2, 3, 5}, {5});
  add("alternating", {2, 1, 3, 1, 2, 1}, {3, 1, 2, 1, 5});
  add("empty", {0, 3}, {3});
  add("into_empty", {3, 1}, {0});
  add("large", {large}, {large});
  add("large_short_rows", {large / 3, 3}, {3});
  add("large_long_rows", {3, large / 3}, {3, 1});
  add("large_channels", {9, 16, 31, 33}, {16, 1, 1});
}

OperatorCases mixed_cases() {
  return {
      {"logical_not", {{{1031}}}, [](const Variables& x) { return logical_not(x[0]); }, {.dtypes = {boolean}}},
      {"where",
       {mask({3, 347}), {{347}}, {{3, 1}}},
       [](const Variables& x) { return where(x[0], x[1], x[2]); },
       {.dtypes = all_dtypes}},
      {"where_compared",
       {{{1031}}, {{1031}}},
       [](const Variables& x) { return where(logical_and(x[0] > 0, x[0] < x[1]), x[0] * x[1], 3); },
       {.dtypes = some_numbers}},
      {"clip", {{{1031}}}, [](const Variables& x) { return clip(x[0], 0, 1); }, {.dtypes = some_numbers}},
      {"clip_by_variables",
       {{{5, 7}}, {{7}, -1, 0}, positive({5, 1})},
       [](const Variables& x) { return clip(x[0], x[1], x[2]); }},
      {"extremes_tied",
       {tied({5, 1}), tied({7})},
       [](const Variables& x) { return Variables{maximum(x[0], x[1]), minimum(x[0], x[1]), relu(x[1]), abs(x[1])}; },
       {.gradients = Gradients::compared}},
      {"neutral_numbers",
       {{{37}}},
       [](const Variables& x) {
         return Variables{x[0] + 0, x[0] * 1, x[0] / 1, 0 - x[0], x[0] * 0, -(-x[0]), x[0] - x[0]};
       },
       {.dtypes = some_numbers}},
      {"constant_powers",
       {positive({37})},
       [](const Variables& x) {
         return Variables{pow(x[0], 0),  pow(x[0], 1),   pow(x[0], 2), pow(x[0], 3),
                          pow(x[0], -1), pow(x[0], 0.5), pow(2, x[0])};
       },
       {.non_finite = NonFinite::unspecified}},
      {"powers_of_negatives", {{{37}, -2, -0.5}}, [](const Variables& x) { return pow(x[0], 3) + pow(x[0], -2); }},
      {"shared_subexpressions",
       {{{1031}}, {{1031}}},
       [](const Variables& x) {
         const Variable shared = tanh(x[0] * x[1]);
         return Variables{shared, shared * shared + x[0], tanh(x[0] * x[1]) - 1, shared};
       }},
      {"many_live_values",
       {{{1031}}},
       [](const Variables& x) {
         Variables terms = {x[0]};
         for (int i = 1; i < 80; ++i) terms.push_back(sin(terms.back()));
         Variable total = terms.back();
         for (size_t i = terms.size(); i-- > 0;) total = total * 0.5 + terms[i];
         return total;
       }},
      {"transposed_operand",
       {{{67, 45}}, {{45, 67}}},
       [](const Variables& x) { return x[0] * transpose(x[1]); },
       {.dtypes = some_numbers}},
      {"transposed_large", {{{371, 371}}}, [](const Variables& x) { return x[0] - transpose(x[0]) * 2; }},
      {"flipped_operands",
       {{{5, 211}}},
       [](const Variables& x) { return flip(x[0], 0) * flip(x[0], 1) + x[0]; },
       {.dtypes = some_numbers}},
      {"stepped_operands",
       {{{4, 2100}}},
       [](const Variables& x) { return slice(x[0], 1, 0, 2100, 2) * slice(x[0], 1, 1, 1051); },
       {.dtypes = some_numbers}},
      {"named", {{{7}}}, [](const Variables& x) { return named(x[0] * x[0], "squares") + 1; }},
      {"stop_gradient",
       {{{7}}},
       [](const Variables& x) { return x[0] * stop_gradient(sin(x[0])); },
       {.gradients = Gradients::compared}},
      {"custom_gradient",
       {{{7}}},
       [](const Variables& x) {
         return custom_gradient(round(x[0]), x, [](const Variables& in, const Variable&, const Variable& dy) {
           return Variables{dy * cos(in[0])};
         });
       },
       {.gradients = Gradients::compared}},
      {"by_mode_evaluation", {{{7}}}, [](const Variables& x) { return by_mode(sin(x[0]), exp(x[0])); }},
      {"by_mode_training",
       {{{7}}},
       [](const Variables& x) { return by_mode(sin(x[0]), exp(x[0])); },
       {.mode = Mode::training}},
  };
}

}  // namespace

OperatorCases elementwise_cases() {
  OperatorCases cases = mixed_cases();
  add_unary(cases);
  add_binary(cases);
  add_casts(cases);
  add_broadcasts(cases);
  return cases;
}

}  // namespace weft::test
