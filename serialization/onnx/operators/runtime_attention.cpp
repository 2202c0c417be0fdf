// The attention operators that ONNX Runtime's optimizers and model builders write.

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"
#include "weft/serialization/onnx/operators/attention.h"
#include "weft/serialization/onnx/operators/products.h"

namespace weft::onnx_import {
namespace {

void expect_default(Call& call, std::string_view name, int64_t fallback = 0) {
  const int64_t value = call.integer(name, fallback);
  if (value != fallback) fail("{} = {} is not supported", name, value);
}

std::optional<double> scale_of(Call& call) {
  const double scale = call.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// A mask holds the lengths [batch], or is above 0 for the keys that count, [batch, keys] or [batch, queries, keys].
Scoring read_scoring(Call& call, size_t mask_index, const Variable& keys) {
  Scoring scoring = {.scale = scale_of(call), .is_causal = call.flag("unidirectional")};
  const double penalty = call.real("mask_filter_value", -10000);
  if (const Variable mask = call.optional_input(mask_index)) {
    if (mask.rank() < 1 || mask.rank() > 3) fail("expected a mask of rank 1 to 3, but got {}", mask.type());
    const Variable counts = mask.rank() == 1 ? within_lengths(conformed(mask, {keys.dim(0)}), keys.dim(2))
                                             : unsqueeze(mask.rank() == 2 ? unsqueeze(mask, 1) : mask, 1) > 0;
    scoring.add(cast(where(counts, 0, penalty), arithmetic_type(keys.dtype())));
  }
  if (call.has_input(5)) scoring.add(call.input(5));
  return scoring;
}

// With the projections of the queries, keys and values, and their past and present as one array.
Variables lower_attention(Call& call) {
  expect_default(call, "do_rotary");
  expect_default(call, "past_present_share_buffer");
  const Variable all = plus_optional(matrix_product(call.input(0), call.input(1)), call.optional_input(2));
  const Integers widths = call.integers("qkv_hidden_sizes");
  Variables parts = widths.empty() ? chunk(all, 3) : split(all, Dims(widths.begin(), widths.end()));
  if (parts.size() != 3) fail("expected 3 qkv_hidden_sizes, but got {}", widths);
  for (Variable& part : parts) part = split_heads(part, positive(call, "num_heads"));
  for (const int64_t i : {0, 1}) {
    if (call.has_input(4)) parts[1 + i] = appended(picked(call.input(4), 0, i), parts[1 + i]);
  }
  Variables outputs = {merge_heads(attend(call, parts[0], parts[1], parts[2], read_scoring(call, 3, parts[1])))};
  if (call.wants_output(1)) outputs.push_back(stack({parts[1], parts[2]}));
  return outputs;
}

Variables lower_multi_head_attention(Call& call) {
  const Variable bias = call.optional_input(3);
  Variables parts;
  Dim start = 0;
  for (const size_t index : {0, 1, 2}) {
    const Variable x = call.input(index);
    // Keys and values that are split already have their bias.
    if (index > 0 && x.rank() == 4) {
      parts.push_back(x);
      continue;
    }
    const Variable biased = bias ? x + slice(bias, 0, start, start + x.dim(-1)) : x;
    parts.push_back(split_heads(biased, positive(call, "num_heads")));
    start = start + x.dim(-1);
  }
  const Variable keys = appended(call.optional_input(6), parts[1]);
  const Variable values = appended(call.optional_input(7), parts[2]);
  if (call.flag("unidirectional")) parts[0] = conformed(parts[0], 2, parts[1].dim(2));
  return {merge_heads(attend(call, parts[0], keys, values, read_scoring(call, 4, keys))), keys, values};
}

// The length of each sequence with its past. The new keys must go at the end of the past, so that has no padding.
Variable total_lengths(Call& call, const Dim& batch, const Dim& past, const Dim& total) {
  const Variable lengths = cast(reshape_agreeing(call.input(5), {batch}), i64) + 1;
  const Variable is_appended = logical_or(equal(size_value(past), 0), equal(lengths, size_value(total)));
  const Variable fills = equal(cast(scalar_input(call, 6), i64), size_value(total));
  return provided(logical_and(is_appended, fills), lengths,
                  "GroupQueryAttention cannot use the padded past of sequence");
}

Variables lower_group_query_attention(Call& call) {
  expect_default(call, "qk_output");
  if (call.integer("smooth_softmax", 0) > 0) fail("smooth_softmax is not supported");
  const Dim heads = positive(call, "num_heads");
  const Dim key_heads = positive(call, "kv_num_heads");
  Variables parts = call.has_input(1)
                        ? Variables{split_heads(call.input(0), heads), split_heads(call.input(1), key_heads),
                                    split_heads(call.input(2), key_heads)}
                        : split(split_heads(call.input(0), heads + key_heads * 2), {heads, key_heads, key_heads}, 1);
  const Dim count = parts[0].dim(2);
  const Dim past = call.has_input(3) ? ranked_input(call, 3, 4, "the past keys").dim(2) : 0;
  const bool is_interleaved = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    const Variable positions = call.has_input(9) ? call.input(9) : unsqueeze(arange(count) + size_value(past), 0);
    const Variable cosines = gather(call.input(7), positions);
    const Variable sines = gather(call.input(8), positions);
    for (const size_t i : {0, 1}) parts[i] = rotated(parts[i], cosines, sines, is_interleaved);
  }
  const Variable keys = appended(call.optional_input(3), conformed(parts[1], 2, count));
  const Variable values = appended(call.optional_input(4), parts[2]);

  Scoring scoring = {.scale = scale_of(call), .cap = call.real("softcap", 0), .is_causal = call.flag("causal", true)};
  scoring.restrict_to(within_lengths(total_lengths(call, parts[0].dim(0), past, keys.dim(2)), keys.dim(2)));
  if (const int64_t window = call.integer("local_window_size", -1); window >= 0) {
    scoring.restrict_to(key_distances(size_value(past), count, keys.dim(2)) > -window);
  }
  if (call.has_input(10)) scoring.add(call.input(10));
  return {merge_heads(attend(call, parts[0], keys, values, scoring)), keys, values};
}

Variables lower_rotary_embedding(Call& call) {
  expect_default(call, "is_packed_batching");
  if (call.real("scale", 1) != 1) fail("a scale other than 1 is not supported");
  const Variable x = call.input(0);
  const Dim pairs = ranked_input(call, 2, 2, "the cosines").dim(1);
  const int64_t stated_heads = call.integer("num_heads", 0);
  const int64_t turned = call.integer("rotary_embedding_dim", 0);
  if (turned != 0 && pairs * 2 != turned) fail("expected {} cosines for each position, but got {}", turned / 2, pairs);
  const Variable heads = x.rank() == 3 ? split_heads(x, stated_heads > 0 ? stated_heads : x.dim(2) / (pairs * 2)) : x;
  // A lone position is that of the first token.
  const Variable given = call.input(1);
  const Variable positions = given.rank() == 2 ? given : unsqueeze(arange(heads.dim(2)) + scalar_input(call, 1), 0);
  const Variable y =
      rotated(heads, gather(call.input(2), positions), gather(call.input(3), positions), call.flag("interleaved"));
  return {x.rank() == 3 ? merge_heads(y) : y};
}

const Family family("ONNX Runtime's attention",
                    {{"com.microsoft.Attention", lower_attention, 1, "`do_rotary`; a shared past; masks of ranges"},
                     {"com.microsoft.GroupQueryAttention", lower_group_query_attention, 1,
                      "A padded, shared or quantized past; sinks; normalized queries and keys"},
                     {"com.microsoft.MultiHeadAttention", lower_multi_head_attention, 1,
                      "Packed operands; a shared past; masks of ranges"},
                     {"com.microsoft.RotaryEmbedding", lower_rotary_embedding, 1, "`scale`; packed batches"}});

}  // namespace
}  // namespace weft::onnx_import
