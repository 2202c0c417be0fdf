#pragma once

// Internal: how the tokens of a sequence axis divide into sequences. Whatever is derived from one axis is the same
// expression each time, so a program computes it once.

#include <string>
#include <string_view>

#include "weft/graph/node.h"

namespace weft {

class Segmentation {
 public:
  // Rejects an `x` that is not on a sequence axis, calling it `role`.
  explicit Segmentation(const Variable& x, std::string_view role = "x");
  // A new axis, named after `like`, for the int64 `lengths` [batch].
  static Segmentation with_lengths(const Variable& lengths, const Dim& like);

  const Variable& offsets() const { return offsets_; }
  const Dim& tokens() const { return tokens_; }
  Dim batch() const { return offsets_.dim(0) - 1; }

  // int64 [batch].
  Variable starts() const;
  Variable ends() const;
  Variable lengths() const;

  // int64 [tokens]: the sequence of each token, and its position there.
  Variable owners() const;
  Variable positions() const;

  // [batch, ...] to [tokens, ...], and back.
  Variable spread(const Variable& values) const;
  Variable reduce(ScalarOp kind, const Variable& x) const;

 private:
  Variable offsets_;
  Dim tokens_;
};

Dim sequence_axis(std::string name);

// int64 [n] to [n + 1]: 0, then the running sums.
Variable offsets_of(const Variable& lengths);
Variable segment_ids(const Variable& offsets, const Dim& tokens);

// `dims` with another first size.
Dims with_first(Dims dims, const Dim& first);

// int64 `values` [n], which are not negative where `holds`. Where it does not, the run fails with `cause` and the
// index.
Variable provided(const Variable& holds, const Variable& values, std::string cause);

// The rows of `x` at `order`, a permutation whose inverse is `inverse`.
Variable permuted(const Variable& x, const Variable& order, const Variable& inverse);

// The rows of `x` at `indices` where `holds`, and `fill` elsewhere.
Variable gather_or_fill(const Variable& x, const Variable& holds, const Variable& indices, double fill);

}  // namespace weft
