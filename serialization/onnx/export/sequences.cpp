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
#include "weft/graph/primitives.h"
#include "weft/graph/sequence_primitives.h"
#include "weft/serialization/onnx/export/padding.h"
#include "weft/serialization/onnx/export/translations.h"

namespace weft::onnx_export {
namespace {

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
  const Variable ends = slice(offsets, 0, 1, offsets.dim(0));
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

std::optional<Variables> translate_sequences(const Node& node, const Variables& inputs) {
  if (node.is(op::attention)) return padded_attention(node, inputs);
  if (node.is(op::scan)) return padded_scan(node, inputs);
  if (node.is(op::segment_ids)) return Variables{owners_of(inputs[0], node.types[0].dims[0])};
  if (node.is(op::segment_reduce)) return Variables{reduced_segments(node, inputs[0], inputs[1])};
  if (node.is(op::checked)) return Variables{failing_if_negative(inputs[0])};
  return std::nullopt;
}

}  // namespace weft::onnx_export
