// Counting n-grams of integer tokens.

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

Variable vector_of(const Integers& values) { return constant(Tensor::from({std::ssize(values)}, values)); }

// How often each of `grams` [count, n] occurs in each row of `tokens`, with 1 to `gaps` steps between its tokens.
Variable occurrences(const Variable& tokens, const Variable& grams, int64_t gaps) {
  const Dim& length = tokens.dim(1);
  const Variable steps = reshape(arange(gaps) + 1, {gaps, 1, 1});
  const Variable places = unsqueeze(arange(length), 1) + steps * arange(grams.dim(1));  // [gaps, length, n]
  const Variable last = size_value(length - 1);
  const Variable windows = unsqueeze(gather(tokens, minimum(places, last), 1), -2);
  const Variable matches = min(logical_and(equal(windows, grams), unsqueeze(places <= last, -2)), {-1});
  return sum(cast(matches, f32), {1, 2});
}

Variables lower_tf_idf(Call& call) {
  const Variable x = cast(call.input(0), i64);
  if (x.rank() != 1) expect_rank(x, 2, "X");
  const Variable tokens = x.rank() == 1 ? unsqueeze(x, 0) : x;
  const Integers pool = call.integers("pool_int64s");
  const Integers columns = call.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0)
    fail("expected ngram_indexes of 0 or more, but got {}", columns);
  const int64_t shortest = positive(call, "min_gram_length");
  const int64_t longest = positive(call, "max_gram_length");
  const int64_t skips = std::min(call.integer("max_skip_count"), tokens.dim(1).known().value_or(INT32_MAX));

  // The pool holds the 1-grams, then the 2-grams, and so on.
  Integers starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) fail("expected ngram_counts that rise inside the pool");
  const Variable all = vector_of(pool);
  Variables counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const Variable grams = reshape(slice(all, 0, starts[n - 1], starts[n]), {(starts[n] - starts[n - 1]) / n, n});
    const bool is_counted = n >= shortest && n <= longest && grams.dim(0) != 0;
    counts.push_back(is_counted ? occurrences(tokens, grams, n == 1 ? 1 : skips + 1)
                                : full({f32, {tokens.dim(0), grams.dim(0)}}, 0));
  }
  const Dim width = Dim(std::ranges::max(columns)) + 1;
  Variable y = scatter_into_zeros(conformed(concat(counts), 1, columns.size()), vector_of(columns), 1, width);

  const std::string_view mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = call.reals("weights");
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && !weights.empty()) y = y * constant(Tensor::from({std::ssize(weights)}, weights).cast(f32));
  return {x.rank() == 1 ? squeeze(y, 0) : y};
}

const Family family("Text", {{"TfIdfVectorizer", lower_tf_idf, 9, "Strings"}});

}  // namespace
}  // namespace weft::onnx_import
