// Packed tokens stay packed in the ONNX graph. They are padded only for attention and for the steps of a scan.

#include <cmath>

#include "weft/graph/alignment_primitives.h"
#include "weft/graph/control_primitives.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/bodies.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/serialization/onnx/export/padding.h"
#include "weft/serialization/onnx/export/translations.h"
#include "weft/tensor/text.h"

namespace weft::onnx_export {
namespace {

Variable starts_of(const Variable& offsets) { return slice(offsets, 0, 0, offsets.dim(0) - 1); }
Variable ends_of(const Variable& offsets) { return slice(offsets, 0, 1, offsets.dim(0)); }

// The length of every sequence, if the offsets are written as its multiples.
std::optional<Dim> common_length(const Variable& offsets, const Dim& tokens) {
  const Variables factors = operands_of(offsets, ScalarOp::multiply);
  if (factors.empty() || !factors[0].node().is(op::iota)) return std::nullopt;
  std::optional<Dim> length;
  if (factors[1].node().is(op::size)) length = element_count(factors[1].node().attributes.dims());
  if (const auto number = literal_of(factors[1])) length = static_cast<int64_t>(*number);
  return length && *length * (offsets.dim(0) - 1) == tokens ? length : std::nullopt;
}

// 0 to the greatest of `lengths` and `least`, exclusive. `sized_range` would take a seed, which saving must not.
Variable up_to_longest(const Variable& lengths, int64_t least) {
  const Variable longest = maximum(max(lengths), least);
  const Dim size = Dim::symbol(text("longest#{:020}", longest.node().id));
  return onnx_value("Range", {scalar(0, i64), longest, scalar(1, i64)}, {i64, {size}});
}

Variables padded_attention(const Node& node, const Variables& inputs) {
  const Padding queries = Padding::by_sequence(inputs[3], inputs[0].dim(0));
  const Padding keys = Padding::by_sequence(inputs[4], inputs[1].dim(0));
  const Variable q = transpose(queries.padded(widen(inputs[0])), {0, 2, 1, 3});
  const Variable k = transpose(keys.padded(widen(inputs[1])), {0, 2, 3, 1});
  const Variable v = transpose(keys.padded(widen(inputs[2])), {0, 2, 1, 3});
  Variable scores = matmul(q, k) * node.attributes.real("scale");

  Variable seen;  // How many keys each query sees; null if all.
  if (const bool is_causal = node.attributes.integer("causal") != 0; is_causal || keys.mask()) {
    const auto by_batch = [&](const Variable& lengths) { return reshape(lengths, {q.dim(0), 1, 1, 1}); };
    seen = by_batch(keys.lengths());
    if (is_causal) seen = seen - by_batch(queries.lengths()) + unsqueeze(arange(q.dim(2)) + 1, 1);
    scores = where(arange(k.dim(3)) < seen, scores, -HUGE_VAL);
  }
  Variable y = matmul(softmax(scores), v);
  if (seen && inputs[3] != inputs[4]) y = where(seen > 0, y, 0);
  return {cast(queries.packed(move_axis(y, 1, 2)), inputs[0].dtype()),
          queries.packed(move_axis(log_sum_exp(scores, {-1}), 1, 2))};
}

// The step for all sequences at once. It takes the states, the sequences, any row of the mask, and what it captures.
// Sequences that have ended compute what the longest does, and keep their states.
std::shared_ptr<const Function> padded_step(const Node& scan, const Padding& padding) {
  const Function& body = scan.attributes.function("body");
  const ScanParts<Variable> parts(scan, body.inputs());
  const Dim& batch = padding.dims()[1];
  const Variable is_live = placeholder({}, {boolean, {batch}});
  Variables arguments;
  Replacements rows;
  for (const Variable& part : joined(parts.states, parts.sequences)) {
    const bool is_masked = padding.mask() && arguments.size() < parts.states.size();
    const Variable& argument = arguments.emplace_back(placeholder({}, {part.dtype(), with_first(part.dims(), batch)}));
    rows.emplace_back(part, is_masked ? gather(argument, where(is_live, arange(batch), 0)) : argument);
  }
  Variables results = substitute(body.outputs(), rows);
  for (size_t i = 0; padding.mask() && i < parts.states.size(); ++i) {
    results[i] = where(reshape(is_live, with_first(Dims(results[i].rank(), 1), batch)), results[i], arguments[i]);
  }
  if (padding.mask() || parts.sequences.empty()) arguments.push_back(is_live);
  return std::make_shared<const Function>(joined(arguments, parts.captured), results);
}

Variables padded_scan(const Node& node, const Variables& inputs) {
  const Padding padding = Padding::by_step(inputs[0], node.attributes.dims()[0]);
  if (const auto results = as_standard_cell(node, inputs, padding)) return *results;

  const ScanParts<Variable> parts(node, std::span(inputs).subspan(1));
  Variables scanned;
  for (const Variable& sequence : parts.sequences) scanned.push_back(padding.padded(sequence));
  if (padding.mask()) scanned.push_back(padding.mask());
  // ONNX counts the steps along what it scans.
  if (scanned.empty()) scanned.push_back(full({boolean, padding.dims()}, 1));

  Types types = node.types;
  for (size_t i = parts.states.size(); i < types.size(); ++i) {
    types[i].dims = joined(padding.dims(), dims_between(types[i].dims, 1, types[i].dims.size()));
  }
  Attributes attributes = {{"#body", padded_step(node, padding)},
                           {"#captured", std::ssize(parts.captured)},
                           {"num_scan_inputs", std::ssize(scanned)}};
  if (node.attributes.integer("reverse") != 0) {
    attributes.set("scan_input_directions", Integers(scanned.size(), 1));
    const size_t stacked = types.size() - parts.states.size();
    if (stacked > 0) attributes.set("scan_output_directions", Integers(stacked, 1));
  }
  Variables results = onnx_node("Scan", joined(parts.states, scanned, parts.captured), types, attributes);
  for (size_t i = parts.states.size(); i < results.size(); ++i) results[i] = padding.packed(results[i]);
  return results;
}

// Each token counts the sequences that end at or before it.
Variable owners_of(const Variable& offsets, const Dim& tokens) {
  const Variable ends = ends_of(offsets);
  return slice(cumsum(scatter_into_zeros(ones_like(ends), ends, 0, tokens + 1)), 0, 0, tokens);
}

Variable reduced_segments(const Node& node, const Variable& x, const Variable& offsets) {
  const Variable owners = segment_ids(offsets, x.dim(0));
  const Type& type = node.types[0];
  const ScalarOp kind = reduction_of(node);
  if (kind == ScalarOp::add) return scatter_into_zeros(x, owners, 0, type.dims[0]);
  if (x.dtype() == u64) {
    return with_top_bit_flipped(apply(op::segment_reduce, {with_top_bit_flipped(x), offsets}, node.attributes));
  }
  const Variable empty = broadcast(extreme_value(x.dtype(), kind == ScalarOp::minimum), type.dims);
  return onnx_value("ScatterElements", {empty, broadcast(unsqueeze(owners, 1), x.dims()), x}, type,
                    {{"reduction", std::string(kind == ScalarOp::minimum ? "min" : "max")}});
}

// ONNX has no assertion, and would count a negative index from the end. But an index beyond the end is an error.
Variable failing_if_negative(const Variable& x) { return x + gather(full({i64, {1}}, 0), cast(x < 0, i64)); }

}  // namespace

Padding Padding::by_sequence(const Variable& offsets, const Dim& tokens, const std::optional<Dim>& time) {
  Padding padding;
  padding.tokens_ = tokens;
  const Dim batch = offsets.dim(0) - 1;
  if (const auto length = common_length(offsets, tokens)) {
    padding.dims_ = {batch, *length};
    padding.lengths_ = broadcast(size_value(*length), {batch});
    return padding;
  }
  padding.lengths_ = ends_of(offsets) - starts_of(offsets);
  const Variable steps = time ? arange(*time) : up_to_longest(padding.lengths_, 0);
  padding.mask_ = steps < unsqueeze(padding.lengths_, 1);
  padding.dims_ = padding.mask_.dims();
  padding.sources_ = where(padding.mask_, unsqueeze(starts_of(offsets), 1) + steps, size_value(tokens));
  return padding;
}

Padding Padding::by_step(const Variable& offsets, const Dim& tokens) {
  Padding padding = by_sequence(offsets, tokens);
  std::swap(padding.dims_[0], padding.dims_[1]);
  if (!padding.mask_) return padding;
  padding.lengths_ = sort(padding.lengths_, 0, Order::descending);
  padding.mask_ = unsqueeze(up_to_longest(padding.lengths_, 1), 1) < padding.lengths_;
  padding.dims_ = padding.mask_.dims();
  const Variable rows = sum(cast(padding.mask_, i64), {1}, true);
  padding.sources_ = cumsum(rows, 0) - rows + where(padding.mask_, arange(padding.dims_[1]), 0);
  return padding;
}

Variable Padding::padded(const Variable& tokens) const {
  if (mask_) return gather(pad(tokens, 0, 0, 1), sources_);
  return reshape(tokens, joined(dims_, dims_between(tokens.dims(), 1, tokens.rank())));
}

Variable Padding::packed(const Variable& padded) const {
  const Dims dims = with_first(dims_between(padded.dims(), 1, padded.rank()), tokens_);
  if (!mask_) return reshape(padded, dims);
  const Dim places = element_count(dims_);
  return onnx_value("Compress", {reshape(padded, with_first(dims, places)), reshape(mask_, {places})},
                    {padded.dtype(), dims}, {{"axis", int64_t{0}}});
}

std::optional<Variables> translate_sequences(const Node& node, const Variables& inputs) {
  if (node.is(op::attention)) return padded_attention(node, inputs);
  if (node.is(op::scan)) return padded_scan(node, inputs);
  if (node.is(op::segment_ids)) return Variables{owners_of(inputs[0], node.types[0].dims[0])};
  if (node.is(op::segment_reduce)) return Variables{reduced_segments(node, inputs[0], inputs[1])};
  if (node.is(op::checked)) return Variables{failing_if_negative(inputs[0])};
  return std::nullopt;
}

}  // namespace weft::onnx_export
