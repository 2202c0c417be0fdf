// The cases of views, sources and indexing.

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/views.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {
namespace {

const Expectations any_dtype = {.dtypes = {f32, f64, f16, i64, u8, boolean}};
const Expectations numbers = {.dtypes = some_numbers};

}  // namespace

OperatorCases view_cases() {
  return {
      {"input_as_output", {{{3, 5}}}, [](const Variables& x) { return Variables{x[0], x[0]}; }, any_dtype},
      {"reshape",
       {{{3, 4, 5}}},
       [](const Variables& x) { return Variables{reshape(x[0], {-1, 6}), flatten(x[0])}; },
       any_dtype},
      {"reshape_scalar", {{{}}}, [](const Variables& x) { return squeeze(unsqueeze(reshape(x[0], {1, 1}), -1), 0); }},
      {"reshape_empty", {{{3, 0}}}, [](const Variables& x) { return reshape(x[0], {0, 7}); }},
      {"reshape_transposed",
       {{{3, 4, 5}}},
       [](const Variables& x) { return reshape(transpose(x[0]), {15, 4}); },
       any_dtype},
      {"reshape_splits_a_view",
       {{{6, 8}}},
       [](const Variables& x) { return reshape(slice(x[0], 1, 1, 7), {2, 3, 3, 2}) * 2; }},
      {"reshape_broadcast",
       {{{3, 1}}},
       [](const Variables& x) { return reshape(broadcast(x[0], {2, 3, 4}), {6, 4}) * 2; }},
      {"reshape_between_operations",
       {{{6, 35}}, {{7}}},
       [](const Variables& x) { return reshape(sin(x[0]), {30, 7}) * x[1]; }},
      {"transpose", {{{37, 45}}}, [](const Variables& x) { return transpose(x[0]); }, any_dtype},
      {"transpose_five_axes", {{{2, 3, 1, 5, 4}}}, [](const Variables& x) { return transpose(x[0], {4, 0, 3, 2, 1}); }},
      {"transpose_twice",
       {{{2, 3, 5}}},
       [](const Variables& x) {
         return Variables{transpose(transpose(x[0])), move_axis(move_axis(x[0], 0, -1), 0, -1)};
       }},
      {"transpose_large", {{{9, 17, 31, 29}}}, [](const Variables& x) { return move_axis(x[0], 1, -1); }},
      {"transpose_empty", {{{0, 5}}}, [](const Variables& x) { return transpose(x[0]); }},
      {"broadcast", {{{3, 1, 5}}}, [](const Variables& x) { return broadcast(x[0], {2, 3, 7, 5}); }, any_dtype},
      {"broadcast_scalar_to_large", {{{}}}, [](const Variables& x) { return broadcast(x[0], {large}); }},
      {"broadcast_to_empty", {{{1, 3}}}, [](const Variables& x) { return broadcast(x[0], {0, 3}); }},
      {"slice",
       {{{5, 11, 7}}},
       [](const Variables& x) {
         return Variables{slice(x[0], 0, 1, 4), slice(x[0], 1, 2, -1, 3), slice(x[0], -1, -3, 7)};
       },
       any_dtype},
      {"slice_of_views",
       {{{9, 23}}},
       [](const Variables& x) { return slice(slice(flip(transpose(x[0]), 0), 0, 1, 22, 2), 0, 2, 11, 4); }},
      {"slice_nothing", {{{5, 3}}}, [](const Variables& x) { return slice(x[0], 0, 5, 5); }},
      {"flip",
       {{{3, 347}}},
       [](const Variables& x) { return Variables{flip(x[0], 0), flip(flip(x[0], 0), 1)}; },
       any_dtype},
      {"flip_empty", {{{0, 3}}}, [](const Variables& x) { return flip(x[0], 0); }},
      {"chunk", {{{5, 12}}}, [](const Variables& x) { return chunk(x[0], 3); }, any_dtype},
      {"chunk_as_gates",
       {{{7, 76}}},
       [](const Variables& x) {
         const Variables gates = chunk(x[0], 4);
         return sigmoid(gates[0]) * tanh(gates[1]) + gates[3];
       }},
      {"split", {{{7, 3}}}, [](const Variables& x) { return split(x[0], {2, 0, 5}, 0); }},
      {"concat_first_axis", {{{2, 5}}, {{0, 5}}, {{3, 5}}}, [](const Variables& x) { return concat(x, 0); }, any_dtype},
      {"concat_last_axis", {{{35, 1}}, {{35, 33}}}, [](const Variables& x) { return concat(x); }, any_dtype},
      {"concat_one", {{{2, 5}}}, [](const Variables& x) { return concat(x); }},
      {"concat_empty", {{{0, 2}}, {{0, 3}}}, [](const Variables& x) { return concat(x); }},
      {"concat_large", {{{1201, 67}}, {{1201, 50}}}, [](const Variables& x) { return concat({relu(x[0]), x[1]}); }},
      {"concat_shared_parts",
       {{{3, 4, 4}}},
       [](const Variables& x) {
         const Variable part = exp(x[0]);
         const Variable inner = concat({part, transpose(part), part}, 1);
         return Variables{concat({inner, inner * 2}, 2), part, concat({part, x[0]}, 0)};
       }},
      {"stack", {{{3, 5}}, {{3, 5}}}, [](const Variables& x) { return Variables{stack(x), stack(x, -1)}; }, any_dtype},
      {"stack_scalars", {{{}}, {{}}, {{}}}, [](const Variables& x) { return stack(x); }},
      {"pad", {{{3, 5}}}, [](const Variables& x) { return pad(pad(x[0], 0, 2, 0), 1, 1, 3, 1); }, any_dtype},
      {"pad_empty", {{{0, 5}}}, [](const Variables& x) { return pad(x[0], 0, 1, 1, -1.5); }},
  };
}

OperatorCases source_cases() {
  const Expectations random = {.dtypes = all_floats, .mode = Mode::training};
  return {
      {"full",
       {{{3, 5}}},
       [](const Variables& x) {
         return Variables{full({x[0].dtype(), {2, 1031}}, 1), full({x[0].dtype(), {}}, 0), zeros_like(x[0]),
                          ones_like(x[0])};
       },
       any_dtype},
      {"arange",
       {{{1031}}},
       [](const Variables& x) { return Variables{arange(large), arange(0), x[0] * cast(arange(1031), x[0].dtype())}; }},
      {"size_value",
       {{{3, 5}}},
       [](const Variables& x) {
         return Variables{size_value(x[0].dim(1)), x[0] / size_value(element_count(x[0].dims()), x[0].dtype())};
       },
       numbers},
      {"random_uniform",
       {{{3, 347}}},
       [](const Variables& x) {
         return Variables{random_uniform(x[0].type()), x[0] * random_uniform(x[0].type()),
                          random_uniform({x[0].dtype(), {}})};
       },
       random},
      {"random_large",
       {{{}}},
       [](const Variables& x) { return random_uniform({x[0].dtype(), {large}}); },
       {.mode = Mode::training}},
      {"random_normal",
       {{{3, 347}}},
       [](const Variables& x) { return x[0] + random_normal(x[0].type()); },
       {.dtypes = {f32}, .mode = Mode::training}},
  };
}

OperatorCases indexing_cases() {
  const auto gather_along = [](int64_t axis) { return [=](const Variables& x) { return gather(x[0], x[1], axis); }; };
  const auto take_along = [](int64_t axis) {
    return [=](const Variables& x) { return take_along_axis(x[0], x[1], axis); };
  };
  const auto add_along = [](int64_t axis) {
    return [=](const Variables& x) { return scatter_add(x[0], x[1], x[2], axis); };
  };
  const auto set_along = [](int64_t axis) {
    return [=](const Variables& x) { return scatter(x[0], x[1], x[2], axis); };
  };
  return {
      {"gather_rows", {{{7, 19}}, indices({3, 5}, 7)}, gather_along(0), any_dtype},
      {"gather_middle", {{{3, 7, 5}}, indices({9}, 7, i32)}, gather_along(1)},
      {"gather_last", {{{5, 7}}, indices({2, 3}, 7, u8)}, gather_along(-1), any_dtype},
      {"gather_one", {{{7}}, indices({}, 7)}, gather_along(0)},
      {"gather_nothing", {{{7, 3}}, indices({0}, 7)}, gather_along(0)},
      {"gather_empty_rows", {{{7, 0}}, indices({4}, 7)}, gather_along(0)},
      {"gather_large", {{{501, 67}}, indices({2100}, 501)}, gather_along(0)},
      {"gather_from_view",
       {{{5, 7}}, indices({4, 3}, 7)},
       [](const Variables& x) { return gather(transpose(x[0]), flip(x[1], 1)); }},
      {"take_along_last", {{{5, 7}}, indices({5, 3}, 7)}, take_along(-1), any_dtype},
      {"take_along_first", {{{5, 3, 2}}, indices({8, 3, 2}, 5)}, take_along(0)},
      {"take_along_broadcast", {{{1, 7, 3}}, indices({4, 2, 1}, 7)}, take_along(1)},
      {"scatter_add_rows", {{{5, 19}}, indices({11}, 5), {{11, 19}}}, add_along(0), numbers},
      {"scatter_add_last", {{{3, 5}}, indices({2, 4}, 5, i16), {{3, 2, 4}}}, add_along(-1), numbers},
      {"scatter_add_broadcast", {{{5, 3}}, indices({9}, 5), {{}}}, add_along(0)},
      {"scatter_add_nothing", {{{5, 3}}, indices({0}, 5), {{0, 3}}}, add_along(0)},
      {"scatter_add_large", {{{3, 35}}, indices({4001}, 3), {{4001, 35}}}, add_along(0)},
      {"scatter_rows", {{{7, 3}}, indices({6}, 7), {{6, 3}}}, set_along(0), numbers},
      {"scatter_last", {{{3, 9}}, indices({2, 4}, 9), {{3, 2, 4}}}, set_along(1)},
      {"one_hot",
       {indices({3, 5}, 7), {{}}},
       [](const Variables& x) { return one_hot(x[0], 7, x[1].dtype()); },
       any_dtype},
  };
}

}  // namespace weft::test
