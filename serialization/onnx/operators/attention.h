#pragma once

// Internal: the attention that ONNX's operators and ONNX Runtime's share. Operands are [batch, heads, time, width].

#include <optional>

#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

// From [batch, time, heads * width], and back.
Variable split_heads(const Variable& x, const Dim& heads);
Variable merge_heads(const Variable& x);

// `x` after the `past`, which may be null.
Variable appended(const Variable& past, const Variable& x);

struct Scoring {
  std::optional<double> scale;  // By default 1 / sqrt(width).
  double cap = 0;               // If positive, a score becomes `cap * tanh(score / cap)`.
  bool is_causal = false;       // With the last query seeing the last key.
  // These broadcast to [batch, heads, queries, keys], or are null.
  Variable bias;
  Variable is_visible;

  void add(const Variable& term);
  void restrict_to(const Variable& visible);
};

// How far each key lies after each query, whose positions start at `first` [batch or 1]: [batch or 1, 1, queries,
// keys].
Variable key_distances(const Variable& first, const Dim& queries, const Dim& keys);
// bool [batch, 1, 1, keys].
Variable within_lengths(const Variable& lengths, const Dim& keys);

// The keys and values may have fewer heads, each for a run of the queries'. A query that sees no key gives zeros.
Variable attend(Call& call, const Variable& queries, const Variable& keys, const Variable& values,
                const Scoring& scoring);

// Turns pairs of the first elements of each head by the angles whose `cosines` and `sines` are [batch or 1, time,
// pairs]. A pair is two neighbours if `is_interleaved`, and else one element of each half.
Variable rotated(const Variable& x, const Variable& cosines, const Variable& sines, bool is_interleaved);

}  // namespace weft::onnx_import
