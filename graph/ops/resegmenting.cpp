// The operators of sequences.h that make a new axis.

#include "weft/graph/control_primitives.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"

namespace weft::sequence {
namespace {

// Keeps the sum of a batch's lengths from overflowing.
constexpr int64_t max_length = int64_t{1} << 31;

Variable integer_lengths(const Variable& lengths) {
  if (!is_integer(lengths.dtype()) || lengths.rank() != 1) {
    reject("expected an integer length for each sequence, but got {}", lengths.type());
  }
  return cast(lengths, i64);
}

// As Python's slices do.
Variable clamped(int64_t position, const Variable& lengths) {
  return position < 0 ? maximum(lengths + position, 0) : minimum(lengths, position);
}

// 0 to the greatest of `lengths`, exclusive.
Variable up_to_longest(const Variable& lengths) {
  return sized_range(maximum(weft::max(lengths, {0}, true), 0), "longest");
}

}  // namespace

Variable range(const Operand& lengths) {
  const CallSite site("sequence::range", lengths);
  const Variable given = integer_lengths(lengths);
  const Variable valid = provided(given <= max_length, given, "the length is negative or over 2^31 for sequence");
  return Segmentation::with_lengths(valid, sequence_axis("range")).positions();
}

Variable slice(const Operand& x, int64_t begin, int64_t end) {
  const CallSite site("sequence::slice", x);
  const Segmentation from(x);
  const Variable skipped = clamped(begin, from.lengths());
  const auto to = Segmentation::with_lengths(maximum(clamped(end, from.lengths()) - skipped, 0), from.tokens());
  return weft::gather(x, to.spread(from.starts() + skipped) + to.positions());
}

Variable concat(const Variables& parts, Location location) {
  const CallSite site("sequence::concat", location);
  if (parts.empty()) reject("expected at least one part, but got none");
  std::vector<Segmentation> axes;
  Variable total;
  for (const Variable& part : parts) {
    const Variable lengths = axes.emplace_back(part, "each part").lengths();
    total = total ? total + lengths : lengths;
  }
  const auto to = Segmentation::with_lengths(total, axes[0].tokens());
  Variables places;
  Variable next = to.starts();
  for (const Segmentation& axis : axes) {
    places.push_back(axis.spread(next) + axis.positions());
    next = next + axis.lengths();
  }
  const Variable place = weft::concat(places, 0);
  return permuted(weft::concat(parts, 0), scatter_into_zeros(arange(place.dim(0)), place, 0, to.tokens()), place);
}

Variable find(const Operand& condition) {
  const CallSite site("sequence::find", condition);
  const Segmentation from(condition, "the condition");
  checking([&] { expect_type(condition, {boolean, {from.tokens()}}, "the condition"); });
  const Variable counts = cast(condition, i64);
  const auto to = Segmentation::with_lengths(from.reduce(ScalarOp::add, counts), from.tokens());
  // Seen as sequences of one token or none, the old tokens own the new ones.
  const Variable kept = segment_ids(offsets_of(counts), to.tokens());
  return kept - to.spread(from.starts());
}

Variable filter(const Operand& x, const Variable& condition) {
  const CallSite site("sequence::filter", x);
  const Segmentation axis(x);
  checking([&] { expect_type(condition, {boolean, {axis.tokens()}}, "the condition"); });
  return sequence::gather(x, find(condition));
}

Variable pack(const Operand& padded, const Variable& lengths) {
  const CallSite site("sequence::pack", padded);
  const Variable given = integer_lengths(lengths);
  checking([&] {
    expect_min_rank(padded, 2, "the padded sequences");
    expect_type(given, {i64, {padded.dim(0)}}, "the lengths");
  });
  const Variable valid = provided(given <= size_value(padded.dim(1)), given,
                                  "the length is negative or beyond the padded axis for sequence");
  return pack_like(padded, Segmentation::with_lengths(valid, sequence_axis("packed")).owners());
}

Unpacked unpack(const Operand& x, const UnpackOptions& options) {
  const CallSite site("sequence::unpack", x);
  const Segmentation axis(x);
  const Variable steps = options.length ? arange(*options.length) : up_to_longest(axis.lengths());
  const Variable lengths = provided(axis.lengths() <= size_value(steps.dim(0)), axis.lengths(),
                                    "the given length is too short for sequence");
  const Variable mask = steps < unsqueeze(lengths, 1);
  return {gather_or_fill(x, mask, unsqueeze(axis.starts(), 1) + steps, options.fill), mask};
}

}  // namespace weft::sequence
