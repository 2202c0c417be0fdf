#pragma once

// Internal: the operators that lowering brings. Each has {dims} of its result, and the dtype of its first input.
// Where that is bfloat16 the result is float32, and for int16 it is int32: sums, or the packed pairs of
// `block_product.h`.

#include <optional>
#include <unordered_map>

#include "weft/graph/node.h"
#include "weft/kernels/backend.h"
#include "weft/kernels/cpu/block_product.h"

namespace weft::cpu {

// (b [batch..., k, n]): [batch..., panels, k, panel width], the layout that products read.
extern const Op& pack_matrix;
// (weight) {dtype of the factors, form, groups, transposed}: see `conv_weights.h`.
extern const Op& pack_conv_weight;
// (weight) with the attributes of its convolution: the layout that oneDNN reads.
extern const Op& pack_onednn_weight;

// These take (x, weight), and may have an Epilogue: {relu}, with the ceiling as its value, and {bias, addend}, each the
// index of a further input.
extern const Op& product;         // {packed}: a matmul, in any {dims} that keep the columns last.
extern const Op& direct_conv;     // {window, groups, transposed}: `conv`, or `conv_data_gradient` if transposed.
extern const Op& winograd_conv;   // The same. Floats have the widened weight, unpacked, as a third input.
extern const Op& depthwise_conv;  // The same, forward only, with the weight as [places, channels].
extern const Op& expanding_conv;  // `depthwise_conv` of a `product`, whose operands follow. See `with_expansion`.
extern const Op& onednn_conv;     // Like `direct_conv`, without `relu`.

// `conv_weight_gradient` of bfloat16 operands.
extern const Op& paired_weight_gradient;

// `attention_gradient` with dq, dk and dv side by side, [tokens, heads * (2 d + e)], as one projection needs them.
extern const Op& joined_attention_gradient;

// On a product in the body of a loop, whose steps all have the same weight.
inline constexpr std::string_view in_loop_key = "cpu.in_loop";

// On the gradient of a layer or RMS normalization: nothing reads that of x, or those of the weights. A scan computes
// the first in its steps, and the others afterwards.
inline constexpr std::string_view skips_dx_key = "cpu.skips_dx";
inline constexpr std::string_view skips_sums_key = "cpu.skips_sums";

// Where an operator's inputs hold its epilogue.
struct EpilogueInputs {
  std::optional<size_t> bias;
  std::optional<size_t> addend;
  bool relu = false;
  double ceiling = 0;

  explicit EpilogueInputs(const Node& node);
  std::string names() const;

  template <class T>
  Epilogue<T> in(const Arguments& arguments) const {
    return {bias ? arguments.input<T>(*bias) : nullptr, addend ? arguments.input<T>(*addend) : nullptr, relu,
            static_cast<T>(ceiling)};
  }
};

// A dense operand as the product sees it: a pair of 16-bit factors is one element.
Layout in_steps(Layout x);
int64_t panel_width_of(DType factor);
Variable packed_matrix(const Variable& b);

// Lowers a float32 or float64 node on new inputs.
Variable lower_matmul(const Node& node, const Variables& inputs, bool prepacks);

// What replaces a `concat` of the three gradients of attention; null for any other.
Variable join_attention_gradients(const Node& concat, const Variables& inputs,
                                  const std::unordered_map<Variable, size_t>& uses);

}  // namespace weft::cpu
