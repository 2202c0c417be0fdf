#include "weft/serialization/lowering/padding.h"

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/sources.h"

namespace weft::lowering {
namespace {

Dim padded_size(const Variable& x, int64_t axis, const Dim& before, const Dim& after) {
  Dim size = x.dim(axis) + before + after;
  if (is_negative(size)) fail("cannot pad axis {} of {} by {} and {}", axis, x.type(), before, after);
  return size;
}

}  // namespace

Variable pad_constant(const Variable& x, int64_t axis, const Dim& before, const Dim& after, const Operand& value) {
  const Dim size = padded_size(x, axis, before, after);
  Variables parts;
  const auto add_filling = [&](const Dim& amount) {
    Dims dims = x.dims();
    dims[normalize_axis(axis, x.rank())] = max_of(amount, 0);
    if (amount.known().value_or(1) > 0) parts.push_back(broadcast(as_dtype(value, x.dtype()), dims));
  };
  add_filling(before);
  parts.push_back(x);
  add_filling(after);
  const Dim skipped = max_of(0 - before, 0);
  return slice(concat(parts, axis), axis, skipped, skipped + size);
}

Variable pad_border(const Variable& x, int64_t axis, const Dim& before, const Dim& after, Border border) {
  if (before.known().value_or(1) <= 0 && after.known().value_or(1) <= 0) return pad_constant(x, axis, before, after);
  // What is removed at one end is not there to be repeated at the other.
  const Dim cut_before = before.known() ? min_of(before, 0) : 0;
  const Variable kept = pad_constant(x, axis, cut_before, after.known() ? min_of(after, 0) : 0);
  if (kept.dim(axis) == 0) fail("cannot repeat the elements of axis {} of {}, which has none", axis, kept.type());
  const Variable positions = arange(padded_size(x, axis, before, after)) - size_value(before - cut_before);
  const Variable sources = positions_inside(positions, kept.dim(axis), border);
  const auto place = static_cast<int64_t>(normalize_axis(axis, x.rank()));
  if (place < 2) return gather(kept, sources, place);
  // With the channels last, as convolutions have them, each element that is picked is a run of adjacent numbers.
  return channels_first(gather(channels_last(kept), sources, place - 1));
}

Variable positions_inside(const Variable& positions, const Dim& size, Border border) {
  const Variable count = size_value(size);
  if (border == Border::edge) return clip(positions, 0, count - 1);
  if (border == Border::wrap) return remainder(positions, count);
  const bool repeats_ends = border == Border::symmetric;
  const Variable period = repeats_ends ? count * 2 : count * 2 - 2;
  const Variable phase = remainder(positions, period);
  return where(phase < count, phase, period - phase - int64_t{repeats_ends});
}

}  // namespace weft::lowering
