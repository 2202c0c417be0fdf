// The operators of sequences.h that make no new axis.

#include "weft/graph/ops/sequences.h"

#include "weft/graph/control_primitives.h"
#include "weft/graph/gradients.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/segmentation.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/symbol.h"

namespace weft {
namespace {

// Keeps the arithmetic on positions far from overflow.
constexpr int64_t max_distance = int64_t{1} << 40;

void expect_same_batch(const Segmentation& a, const Segmentation& b) {
  if (a.batch() != b.batch()) reject("expected equally many sequences, but got {} and {}", a.batch(), b.batch());
}

Variable end_token(std::string_view call, const Operand& x, bool is_last) {
  const CallSite site(call, x);
  const Segmentation axis(x);
  const Variable index = is_last ? axis.ends() - 1 : axis.starts();
  return gather(x, provided(axis.lengths() > 0, index, "there is no token in sequence"));
}

Variable reduced(std::string_view call, ScalarOp kind, const Operand& x) {
  const CallSite site(call, x);
  return Segmentation(x).reduce(kind, x);
}

Variable widened_floats(const Variable& x) {
  checking([&] { expect_domain(x, Domain::floats); });
  return widen(x);
}

// So that no exponential overflows.
Variable less_maximum(const Segmentation& axis, const Variable& x) {
  return x - axis.spread(axis.reduce(ScalarOp::maximum, stop_gradient(x)));
}

Variable total_at_each_token(const Segmentation& axis, const Variable& x) {
  return axis.spread(axis.reduce(ScalarOp::add, x));
}

// bool [tokens, k]: whether each token's sequence goes on for each of the `distances` [k] from it.
Variable reaches(const Segmentation& axis, const Variable& distances) {
  const Variable target = unsqueeze(axis.positions(), 1) + distances;
  return logical_and(target >= 0, target < unsqueeze(axis.spread(axis.lengths()), 1));
}

Variable shifted(std::string_view call, const Operand& x, const Operand& boundary, int64_t steps, int direction) {
  const CallSite site(call, x);
  const Segmentation axis(x);
  if (steps < 1 || steps > max_distance) reject("expected 1 to {} steps, but got {}", max_distance, steps);
  const Variable beyond = as_dtype(boundary, x.dtype());
  checking([&] { expect_dtype(beyond, x.dtype(), "the boundary"); });
  const Variable rows = concat({x, broadcast(beyond, with_first(x.dims(), axis.batch()))}, 0);
  const Variable distance = size_value(steps * direction);
  return gather(rows, where(squeeze(reaches(axis, distance), 1), arange(axis.tokens()) + distance,
                            axis.owners() + size_value(axis.tokens())));
}

}  // namespace

Type sequence_of(DType dtype, const Dims& element, std::string axis) {
  if (axis.empty() || axis == batch_symbol || axis == scan_rows || axis.find('#') != std::string::npos) {
    fail("a sequence axis needs a name without '#', other than \"{}\" and \"{}\", but got \"{}\"", batch_symbol,
         scan_rows, axis);
  }
  return {dtype, joined({sequence_axis(std::move(axis))}, element)};
}

bool is_sequence(const Variable& x) {
  const auto symbol = x.rank() == 0 ? nullptr : as_symbol(x.dim(0));
  return symbol && symbol->kind == Symbol::Kind::tokens;
}

Variable reconcile(const Operand& x, const Variable& like) {
  const CallSite site("reconcile", x);
  const Segmentation from(x);
  const Segmentation to(like, "`like`");
  if (from.tokens() == to.tokens()) return x;
  expect_same_batch(from, to);
  const Variable starts = provided(equal(from.lengths(), to.lengths()), from.starts(),
                                   "the two sequence axes differ in the length of sequence");
  return gather(x, to.spread(starts) + to.positions());
}

namespace sequence {

Variable lengths(const Operand& x) {
  const CallSite site("sequence::lengths", x);
  return Segmentation(x).lengths();
}

Variable positions(const Operand& x) {
  const CallSite site("sequence::positions", x);
  return Segmentation(x).positions();
}

Variable first(const Operand& x) { return end_token("sequence::first", x, false); }
Variable last(const Operand& x) { return end_token("sequence::last", x, true); }

Variable sum(const Operand& x) { return reduced("sequence::sum", ScalarOp::add, x); }
Variable max(const Operand& x) { return reduced("sequence::max", ScalarOp::maximum, x); }
Variable min(const Operand& x) { return reduced("sequence::min", ScalarOp::minimum, x); }

Variable mean(const Operand& x) {
  const CallSite site("sequence::mean", x);
  const Segmentation axis(x);
  const Variable total = axis.reduce(ScalarOp::add, widened_floats(x));
  const Variable counts = cast(maximum(axis.lengths(), 1), total.dtype());
  return cast(total / reshape(counts, with_first(Dims(x.rank(), 1), axis.batch())), x.dtype());
}

Variable broadcast(const Operand& values, const Variable& like) {
  const CallSite site("sequence::broadcast", values);
  const Segmentation axis(like, "`like`");
  if (values.rank() == 0 || values.dim(0) != axis.batch()) {
    reject("expected a row for each sequence, [{}, ...], but got {}", axis.batch(), values.type());
  }
  return axis.spread(values);
}

Variable softmax(const Operand& x) {
  const CallSite site("sequence::softmax", x);
  const Segmentation axis(x);
  const Variable powers = exp(less_maximum(axis, widened_floats(x)));
  return cast(powers / total_at_each_token(axis, powers), x.dtype());
}

Variable log_softmax(const Operand& x) {
  const CallSite site("sequence::log_softmax", x);
  const Segmentation axis(x);
  const Variable logits = less_maximum(axis, widened_floats(x));
  return cast(logits - log(total_at_each_token(axis, exp(logits))), x.dtype());
}

Variable reverse(const Operand& x) {
  const CallSite site("sequence::reverse", x);
  const Segmentation axis(x);
  const Variable mirrored = axis.spread(axis.ends() - 1) - axis.positions();
  return permuted(x, mirrored, mirrored);
}

Variable past_value(const Operand& x, const Operand& boundary, int64_t steps) {
  return shifted("sequence::past_value", x, boundary, steps, -1);
}

Variable future_value(const Operand& x, const Operand& boundary, int64_t steps) {
  return shifted("sequence::future_value", x, boundary, steps, 1);
}

Variable gather(const Operand& x, const Variable& positions) {
  const CallSite site("sequence::gather", x);
  const Segmentation from(x);
  const Segmentation to(positions, "the positions");
  expect_same_batch(from, to);
  if (!is_integer(positions.dtype()) || positions.rank() != 1) {
    reject("expected one integer position for each token, but got {}", positions.type());
  }
  const Variable wanted = cast(positions, i64);
  const Variable is_inside = logical_and(wanted >= 0, wanted < to.spread(from.lengths()));
  return weft::gather(
      x, provided(is_inside, to.spread(from.starts()) + wanted, "the position is outside its sequence at token"));
}

Variable conv(const Operand& x, const Variable& weight, const Variable& bias, const ConvOptions& options) {
  const CallSite site("sequence::conv", x);
  const Segmentation axis(x);
  checking([&] {
    expect_domain(x, Domain::floats);
    expect_rank(x, 2, "x");
    expect_rank(weight, 3, "the weight");
    expect_type(weight, {x.dtype(), {weight.dim(0), x.dim(1), weight.dim(2)}}, "the weight");
    if (bias) expect_type(bias, {x.dtype(), {weight.dim(0)}}, "the bias");
  });
  const int64_t window = weight.dim(2).known().value_or(0);
  if (window < 1 || options.dilation < 1 || options.dilation > max_distance / window) {
    reject("expected a fixed window and a dilation of 1 or more, spanning at most {}, but got {} and {}", max_distance,
           weight.dim(2), options.dilation);
  }
  const int64_t span = (window - 1) * options.dilation;
  const Variable distances = arange(window) * options.dilation - (options.causal ? span : span / 2);
  const Variable windows =
      gather_or_fill(x, reaches(axis, distances), unsqueeze(arange(axis.tokens()), 1) + distances, 0);
  const Variable product = matmul(flatten(widen(windows)), transpose(flatten(transpose(widen(weight), {0, 2, 1}))));
  return cast(bias ? product + widen(bias) : product, x.dtype());
}

Variable pack_like(const Operand& padded, const Variable& like) {
  const CallSite site("sequence::pack_like", padded);
  const Segmentation axis(like, "`like`");
  if (padded.rank() < 2 || padded.dim(0) != axis.batch()) {
    reject("expected padded sequences, [{}, time, ...], but got {}", axis.batch(), padded.type());
  }
  const Variable time = size_value(padded.dim(1));
  const Variable starts =
      provided(axis.lengths() <= time, arange(axis.batch()) * time, "the padded axis is too short for sequence");
  const Dims rows = with_first(dims_between(padded.dims(), 1, padded.rank()), axis.batch() * padded.dim(1));
  return weft::gather(reshape(padded, rows), axis.spread(starts) + axis.positions());
}

}  // namespace sequence
}  // namespace weft
