// The cases of matmul and convolution.

#include "weft/graph/ops/byte_matmul.h"
#include "weft/graph/ops/convolution.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/pooling.h"
#include "weft/graph/ops/views.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {
namespace {

const Expectations products = {.non_finite = NonFinite::alike};

OperatorCase matmul_case(const std::string& name, const Shape& a, const Shape& b, const DTypes& dtypes = wide_floats) {
  return {"matmul_" + name,
          {{a}, {b}},
          [](const Variables& x) { return matmul(x[0], x[1]); },
          {.dtypes = dtypes, .non_finite = NonFinite::alike}};
}

OperatorCase conv_case(const std::string& name, const Shape& x, const Shape& weight, const ConvOptions& options = {},
                       const DTypes& dtypes = wide_floats) {
  return {"conv_" + name,
          {{x}, {weight, -1, 1}},
          [=](const Variables& in) { return conv(in[0], in[1], options); },
          {.dtypes = dtypes, .non_finite = NonFinite::alike}};
}

OperatorCase transposed_case(const std::string& name, const Shape& x, const Shape& weight,
                             const ConvOptions& options = {}, const DTypes& dtypes = wide_floats) {
  return {"conv_transpose_" + name,
          {{x}, {weight, -1, 1}, {{weight[1] * options.groups}}},
          [=](const Variables& in) { return conv_transpose(in[0], in[1], in[2], options); },
          {.dtypes = dtypes, .non_finite = NonFinite::alike}};
}

}  // namespace

OperatorCases matmul_cases() {
  // From `least` up, so that the sums can be made too large for a float32.
  const auto bytes_case = [](const std::string& name, int64_t m, int64_t k, int64_t n, double least = -128) {
    return OperatorCase{"byte_matmul_" + name,
                        {{{m, k}, least + 128, 256, u8}, {{k, n}, least, 128, i8}, {{n}}},
                        [](const Variables& x) { return apply(op::byte_matmul, x); },
                        {.dtypes = {i32}, .gradients = Gradients::none}};
  };
  const std::vector<InputSpec> dense_inputs = {{{13, 37}}, {{37, 19}, -0.5, 0.5}, {{19}}};
  return {
      matmul_case("odd", {13, 37}, {37, 19}, {f32, f64, f16, bf16, i8, i32, u64}),
      matmul_case("one_row", {1, 67}, {67, 130}),
      matmul_case("one_column", {67, 33}, {33, 1}),
      matmul_case("outer", {19, 1}, {1, 23}),
      matmul_case("vectors", {1031}, {1031}),
      matmul_case("vector_by_batch", {7}, {3, 7, 5}),
      matmul_case("batch_by_vector", {3, 5, 7}, {7}),
      matmul_case("batched", {2, 3, 5, 7}, {2, 3, 7, 9}, some_numbers),
      matmul_case("batch_by_matrix", {3, 5, 7}, {7, 9}),
      matmul_case("matrix_by_batch", {5, 7}, {3, 7, 9}),
      matmul_case("broadcast_batches", {2, 1, 5, 7}, {3, 7, 4}, some_numbers),
      matmul_case("no_rows", {0, 7}, {7, 5}),
      matmul_case("no_columns", {3, 7}, {7, 0}),
      matmul_case("no_terms", {3, 0}, {0, 5}, some_numbers),
      matmul_case("no_terms_in_whole_panels", {11, 0}, {0, 130}),
      matmul_case("no_batches", {0, 3, 7}, {1, 7, 5}),
      matmul_case("large", {131, 259}, {259, 133}),
      matmul_case("large_depth", {3, 9001}, {9001, 5}),
      bytes_case("no_terms_in_whole_panels", 11, 0, 130),
      bytes_case("odd", 13, 37, 83),
      bytes_case("short", 4, 3, 1),
      bytes_case("no_terms", 3, 0, 5),
      bytes_case("large_sums", 17, 1100, 128, 120),
      {"matmul_transposed",
       {{{37, 13}}, {{19, 37}}},
       [](const Variables& x) { return matmul(transpose(x[0]), transpose(x[1])); },
       products},
      {"matmul_by_itself", {{{13, 7}}}, [](const Variables& x) { return matmul(x[0], transpose(x[0])); }, products},
      {"matmul_of_slices",
       {{{9, 21}}, {{14, 11}}},
       [](const Variables& x) {
         return Variables{matmul(slice(x[0], 1, 3, 17), slice(x[1], 1, 1, 10)),
                          matmul(slice(x[0], 1, 0, 21, 3), slice(x[1], 0, 0, 14, 2))};
       },
       products},
      {"matmul_of_flips",
       {{{5, 7}}, {{7, 9}}},
       [](const Variables& x) { return matmul(flip(x[0], 0), flip(x[1], 1)); },
       products},
      {"matmul_of_broadcasts",
       {{{7}}, {{7, 1}}},
       [](const Variables& x) { return matmul(broadcast(x[0], {2, 5, 7}), broadcast(x[1], {7, 3})); },
       products},
      {"matmul_of_heads",
       {{{2, 5, 3, 4}}, {{2, 7, 3, 4}}},
       [](const Variables& x) { return matmul(transpose(x[0], {0, 2, 1, 3}), transpose(x[1], {0, 2, 3, 1})); },
       products},
      {"matmul_into_concat", dense_inputs, [](const Variables& x) { return concat({matmul(x[0], x[1]), x[0]}); },
       products},
      {"dense_bias",
       dense_inputs,
       [](const Variables& x) { return matmul(x[0], x[1]) + x[2]; },
       {.dtypes = all_floats, .non_finite = NonFinite::alike}},
      {"dense_relu", dense_inputs, [](const Variables& x) { return relu(matmul(x[0], x[1]) + x[2]); }, products},
      {"dense_tanh", dense_inputs, [](const Variables& x) { return tanh(x[2] + matmul(x[0], x[1])); }, products},
      {"dense_used_twice", dense_inputs,
       [](const Variables& x) {
         const Variable product = matmul(x[0], x[1]);
         return Variables{relu(product + x[2]), product};
       },
       products},
      {"dense_column_bias",
       {{{7, 5}}, {{5, 7}}, {{7, 1}}},
       [](const Variables& x) { return relu(matmul(x[0], x[1]) + x[2]); },
       products},
      {"dense_residual",
       {{{13, 19}}, {{19, 19}, -0.5, 0.5}, {{19}}},
       [](const Variables& x) { return matmul(relu(matmul(x[0], x[1]) + x[2] + x[0]), x[1]); },
       products},
      {"dense_of_no_terms",
       {{{3, 0}}, {{0, 5}}, {{5}}},
       [](const Variables& x) { return relu(matmul(x[0], x[1]) + x[2]); },
       products},
  };
}

OperatorCases convolution_cases() {
  const std::vector<InputSpec> block_inputs = {{{2, 16, 6, 5}}, {{16, 16, 3, 3}, -0.2, 0.2}, {{16}}};
  return {
      conv_case("1d", {2, 3, 17}, {5, 3, 3}, {}, all_floats),
      conv_case("1d_strided", {3, 1, 20}, {16, 1, 4}, {.stride = 3, .padding = 2}),
      conv_case("1d_causal", {2, 7, 13}, {3, 7, 3}, {.padding = 4, .padding_after = 0, .dilation = 2}),
      conv_case("1d_depthwise", {2, 5, 11}, {5, 1, 3}, {.padding = 1, .groups = 5}),
      conv_case("2d_one_channel", {3, 1, 9, 8}, {16, 1, 3, 3}, {.padding = 1}),
      conv_case("2d_three_channels", {2, 3, 11, 9}, {16, 3, 5, 5}, {.stride = 2, .padding = 2}, all_floats),
      conv_case("2d_sixteen_channels", {2, 16, 7, 7}, {16, 16, 3, 3}, {.padding = 1}),
      conv_case("2d_odd_channels", {1, 19, 6, 7}, {35, 19, 3, 2}),
      conv_case("2d_to_one_channel", {2, 16, 5, 5}, {1, 16, 3, 3}),
      conv_case("2d_pointwise", {2, 17, 5, 3}, {9, 17, 1, 1}),
      conv_case("2d_pointwise_strided", {2, 16, 6, 7}, {32, 16, 1, 1}, {.stride = 2}),
      conv_case("2d_uneven", {2, 3, 12, 11}, {5, 3, 2, 3},
                {.stride = {3, 2}, .padding = {0, 2}, .padding_after = {1, 0}, .dilation = {2, 1}}),
      conv_case("2d_dilated", {2, 5, 11, 11}, {7, 5, 3, 3}, {.padding = 2, .dilation = 3}),
      conv_case("2d_grouped", {2, 6, 7, 6}, {10, 3, 3, 3}, {.stride = 2, .padding = 1, .groups = 2}),
      conv_case("2d_wide_groups", {1, 32, 5, 5}, {32, 16, 3, 3}, {.padding = 1, .groups = 2}),
      conv_case("2d_depthwise", {2, 19, 7, 7}, {19, 1, 3, 3}, {.padding = 1, .groups = 19}, all_floats),
      conv_case("2d_depthwise_wide", {1, 35, 9, 23}, {35, 1, 5, 3},
                {.stride = {2, 1}, .padding = {1, 4}, .dilation = {1, 2}, .groups = 35}),
      conv_case("2d_depthwise_strided", {3, 48, 30, 29}, {48, 1, 3, 3}, {.stride = 2, .padding = 1, .groups = 48}),
      conv_case("2d_depthwise_mostly_padding", {2, 3, 1, 2}, {3, 1, 3, 4}, {.padding = 5, .groups = 3}),
      conv_case("3d_depthwise", {2, 4, 4, 3, 9}, {4, 1, 2, 3, 2}, {.padding = {0, 1, 1}, .groups = 4}),
      conv_case("2d_depthwise_doubling", {2, 3, 8, 7}, {6, 1, 3, 3}, {.stride = 2, .groups = 3}),
      conv_case("2d_whole_image", {3, 3, 4, 5}, {7, 3, 4, 5}),
      conv_case("2d_mostly_padding", {2, 3, 2, 1}, {5, 3, 3, 3}, {.padding = 4}),
      conv_case("2d_no_samples", {0, 3, 5, 5}, {4, 3, 3, 3}),
      conv_case("2d_large", {5, 16, 21, 19}, {24, 16, 3, 3}, {.padding = 1}),
      conv_case("2d_winograd_unpadded", {3, 19, 6, 9}, {17, 19, 3, 3}),
      conv_case("2d_winograd_overpadded", {2, 17, 3, 1}, {70, 17, 3, 3}, {.padding = {3, 1}, .padding_after = {0, 4}}),
      conv_case("2d_winograd_no_samples", {0, 16, 5, 5}, {16, 16, 3, 3}),
      conv_case("2d_heavy_weights", {2, 520, 2, 3}, {264, 520, 2, 2}),
      conv_case("3d", {2, 3, 5, 6, 4}, {5, 3, 3, 2, 3}, {.padding = 1}),
      conv_case("3d_strided_dilated", {1, 16, 6, 7, 5}, {3, 16, 2, 2, 2}, {.stride = {1, 2, 2}, .dilation = {2, 2, 1}}),
      conv_case("3d_grouped", {2, 4, 4, 3, 5}, {6, 2, 2, 3, 2}, {.padding = {0, 1, 1}, .groups = 2}),
      transposed_case("1d", {2, 3, 7}, {3, 5, 4}, {.stride = 2, .padding = 1}, all_floats),
      transposed_case("2d", {2, 16, 4, 5}, {16, 3, 3, 3}, {.stride = 2, .padding = 1, .output_padding = 1}),
      transposed_case("2d_with_gaps", {2, 1, 3, 4}, {1, 7, 2, 2}, {.stride = 3, .output_padding = {2, 0}}),
      transposed_case("2d_grouped_dilated", {2, 6, 4, 3}, {6, 5, 3, 2},
                      {.padding = {1, 0}, .dilation = 2, .groups = 3}),
      transposed_case("2d_depthwise", {1, 16, 4, 4}, {16, 1, 4, 4}, {.stride = 2, .padding = 1, .groups = 16}),
      transposed_case("3d", {1, 5, 3, 2, 4}, {5, 3, 2, 3, 2}, {.stride = {2, 1, 2}}),
      {"conv_of_views",
       {{{2, 7, 6, 3}}, {{3, 3, 3, 5}}},
       [](const Variables& x) { return conv(flip(move_axis(x[0], -1, 1), 2), transpose(x[1], {3, 2, 0, 1})); },
       products},
      {"conv_bias",
       block_inputs,
       [](const Variables& x) { return conv(x[0], x[1], x[2]); },
       {.dtypes = all_floats, .non_finite = NonFinite::alike}},
      {"conv_relu_pool", block_inputs,
       [](const Variables& x) { return flatten(max_pool(relu(conv(x[0], x[1], x[2], {.padding = 1})), 2)); }, products},
      {"conv_residual_block", block_inputs,
       [](const Variables& x) {
         const Variable hidden = relu(conv(x[0], x[1], x[2], {.padding = 1}));
         return relu(conv(hidden, x[1], {.padding = 1}) + x[0]);
       },
       products},
      {"conv_inverted_residual",
       {{{2, 5, 7, 9}}, {{18, 5, 1, 1}}, {{18, 1, 3, 3}, -0.3, 0.3}, {{18}}, {{18, 18, 3, 3}, -0.1, 0.1}},
       [](const Variables& x) {
         const Variable wide = clip(conv(x[0], x[1], x[3]), 0, 6);
         const Variable mixed = minimum(relu(conv(wide, x[2], x[3], {.padding = 1, .groups = 18}) + wide), 2.5);
         return clip(conv(mixed, x[4]), 0, 1.5);
       },
       products},
      {"conv_into_tokens", block_inputs,
       [](const Variables& x) {
         const Variable y = conv(x[0], x[1], x[2], {.padding = 1});
         const Variable tokens = reshape(y, {y.dim(0), y.dim(1), y.dim(2) * y.dim(3)});
         return Variables{tanh(transpose(tokens, {0, 2, 1})), tanh(tokens)};
       },
       products},
      {"conv_into_concat", block_inputs,
       [](const Variables& x) { return concat({conv(x[0], x[1], x[2], {.padding = 1}), x[0]}, 1); }, products},
  };
}

}  // namespace weft::test
