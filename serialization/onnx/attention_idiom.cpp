// Attention that a file spells out as two products and a softmax.

#include <cmath>

#include "weft/graph/gradients.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/serialization/onnx/attention_mask.h"
#include "weft/serialization/onnx/idioms.h"
#include "weft/serialization/onnx/scope.h"

namespace weft::onnx_import {
namespace {

// A score this far below the others has no weight.
constexpr double hidden_score = -1e4;
// Far enough from overflowing for a kernel to scale it.
constexpr double lowest_score = -1e30;

// Adding this, or less, rounds a score away.
double swamping_score(const Variable& scores) { return scores.dtype() == f64 ? -1e18 : -1e9; }

struct Spelled {
  Variable queries;  // These three are [batch..., time, width].
  Variable keys;
  Variable values;
  double scale = 1;
  Variable mask;  // Added to the scores, or null.
  bool zeroes_blind_rows = false;
};

// The p of `where(is_nan(p), 0, p)`, which is how PyTorch gives zeros to a query that sees no key.
Variable under_nan_guard(const Variable& y) {
  const Variables choice = operands_of(y, ScalarOp::select);
  const Variables compared = choice.empty() ? Variables() : operands_of(choice[0], ScalarOp::not_equal);
  if (compared.empty() || number_of(choice[1]) != 0) return {};
  return compared[0] == compared[1] && unnamed(compared[0]) == unnamed(choice[2]) ? choice[2] : Variable();
}

Variable without_scale(const Variable& y, double& scale) {
  const Scaled scaled = as_scaled(y);
  scale *= scaled.factor;
  return scaled.x;
}

// An exporter may merge the batch axes around the transposition.
Variable keys_of(const Variable& transposed) {
  const Variables merged = operands_of(transposed, op::reshape);
  if (merged.empty() || merged[0].rank() != 3 || merged[0].dim(1) != transposed.dim(-2) ||
      merged[0].dim(2) != transposed.dim(-1)) {
    return transpose(transposed);
  }
  const Dims batch = dims_between(transposed.dims(), 0, transposed.rank() - 2);
  return reshape(transpose(merged[0]), joined(batch, {transposed.dim(-1), transposed.dim(-2)}));
}

bool match_scores(const Variable& scores, Spelled& spelled) {
  double scale = 1;
  const Variables factors = operands_of(without_scale(scores, scale), op::matmul);
  if (factors.empty()) return false;
  spelled.queries = without_scale(factors[0], scale);
  spelled.keys = keys_of(without_scale(factors[1], scale));
  spelled.scale = scale;
  return std::isfinite(scale);
}

bool match_masked_scores(const Variable& logits, Spelled& spelled) {
  const Variables terms = operands_of(logits, ScalarOp::add);
  const Variables choice = operands_of(logits, ScalarOp::select);
  for (const size_t side : {0, 1}) {
    if (!terms.empty() && terms[side].type() == logits.type() && match_scores(terms[side], spelled)) {
      spelled.mask = terms[1 - side];
      return true;
    }
    if (choice.empty() || number_of(choice[2 - side]).value_or(0) > swamping_score(logits)) continue;
    if (choice[1 + side].type() != logits.type() || !match_scores(choice[1 + side], spelled)) continue;
    spelled.mask = side == 0 ? where(choice[0], 0, choice[2]) : where(choice[0], choice[1], 0);
    return true;
  }
  return match_scores(logits, spelled);
}

std::optional<Spelled> match(const Variable& y) {
  const Variables factors = y.node().inputs;
  const Variable guarded = under_nan_guard(factors[0]);
  const Variables logits = operands_of(guarded ? guarded : factors[0], op::softmax);
  Spelled spelled{.values = factors[1], .zeroes_blind_rows = static_cast<bool>(guarded)};
  if (y.rank() < 3 || logits.empty() || !match_masked_scores(logits[0], spelled)) return std::nullopt;
  const Dims batch = dims_between(y.dims(), 0, y.rank() - 2);
  for (const Variable& x : {spelled.queries, spelled.keys, spelled.values}) {
    if (x.rank() != y.rank() || dims_between(x.dims(), 0, batch.size()) != batch || x.dim(-1).known().value_or(0) < 1) {
      return std::nullopt;
    }
  }
  return spelled;
}

// The last batch axis becomes the heads, whose transposition then cancels the model's.
Variable attend(const Variables& operands, double scale, bool is_causal) {
  const Variable& queries = operands[0];
  const bool has_heads = queries.rank() > 3 && queries.dim(-3).known().value_or(0) > 0;
  const int64_t heads = has_heads ? queries.dim(-3).value() : 1;
  const Dims batch = dims_between(queries.dims(), 0, queries.rank() - (has_heads ? 3 : 2));
  const auto by_token = [&](const Variable& x) { return has_heads ? move_axis(x, -3, -2) : x; };
  Variables rows;
  for (const Variable& x : operands)
    rows.push_back(reshape(by_token(x), {element_count(batch), x.dim(-2), x.dim(-1) * heads}));
  const Variable y = attention(rows[0], rows[1], rows[2], {.heads = heads, .causal = is_causal, .scale = scale});
  const Dims result = joined(dims_between(by_token(queries).dims(), 0, queries.rank() - 1), {operands[2].dim(-1)});
  return by_token(reshape(y, result));
}

// `bias` [batch..., 1, keys] rides on one more element of each key, which meets a 1 in each query.
Variable attend_with_bias(const Spelled& spelled, const Variable& bias, bool is_causal) {
  const auto column_like = [](const Variable& x, const Variable& column) {
    return broadcast(column, joined(dims_between(x.dims(), 0, x.rank() - 1), {1}));
  };
  // Where every key is masked, the scores are rounded away and the bias alone decides. If that is all minus infinity
  // the result is NaN, except where the caller replaces it.
  Variable greatest = stop_gradient(max(bias, {-1}, true));
  const Variable is_blind = greatest <= swamping_score(bias);
  if (is_causal || spelled.zeroes_blind_rows) greatest = where(is_finite(greatest), greatest, 0);
  const Variable queries = spelled.queries * where(is_blind, 0, full({bias.dtype(), {}}, spelled.scale));
  const Variable column = transpose(maximum(bias - greatest, lowest_score));
  return attend({concat({queries, column_like(queries, full({bias.dtype(), {}}, 1))}),
                 concat({spelled.keys, column_like(spelled.keys, column)}), spelled.values},
                1, is_causal);
}

// Whether each element of `bias` is 0 or `hidden`.
bool is_binary(const Variable& bias, double hidden) {
  const Variables choice = operands_of(bias, ScalarOp::select);
  const auto is_level = [&](const Variable& x) { return number_of(x) == 0 || number_of(x) == hidden; };
  return !choice.empty() && is_level(choice[1]) && is_level(choice[2]);
}

// A query in the padding at the front has the score `hidden` for every key, later ones included.
Variable attend_causally_with_padding(const Spelled& spelled, const Variable& bias, double hidden) {
  const Variable is_blind = transpose(equal(cumsum(cast(equal(bias, 0), i64)), 0));
  const Variable y = attend_with_bias(spelled, bias, true);
  if (std::isfinite(hidden)) return where(is_blind, mean(spelled.values, {-2}, true), y);
  return where(is_blind, spelled.zeroes_blind_rows ? 0.0 : NAN, y);
}

}  // namespace

Variable as_attention(const Variable& y, Sizes& sizes) {
  const std::optional<Spelled> spelled = match(y);
  if (!spelled) return {};
  const Variables operands = {spelled->queries, spelled->keys, spelled->values};
  if (!spelled->mask) return attend(operands, spelled->scale, false);
  const std::optional<Halves> mask = halves_of(spelled->mask, sizes);
  if (!mask) return {};
  const bool is_causal = mask->lower != mask->upper;
  const double hidden = number_of(mask->upper).value_or(0);
  if (is_causal && (!(hidden <= hidden_score) || operands[0].dim(-2) != operands[1].dim(-2))) return {};
  if (number_of(mask->lower) == 0) return attend(operands, spelled->scale, is_causal);

  const Variable bias = reshape(mask->lower, joined(Dims(y.rank() - mask->lower.rank(), 1), mask->lower.dims()));
  if (is_causal) {
    const bool is_padding = hidden <= swamping_score(y) && is_binary(mask->lower, hidden);
    return is_padding ? attend_causally_with_padding(*spelled, bias, hidden) : Variable();
  }
  const Variable result = attend_with_bias(*spelled, bias, false);
  return spelled->zeroes_blind_rows ? where(equal(max(bias, {-1}, true), -HUGE_VAL), 0, result) : result;
}

}  // namespace weft::onnx_import
