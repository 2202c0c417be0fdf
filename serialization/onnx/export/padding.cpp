#include "weft/serialization/onnx/export/padding.h"

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/passes/patterns.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/onnx/export/verbatim.h"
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

}  // namespace weft::onnx_export
