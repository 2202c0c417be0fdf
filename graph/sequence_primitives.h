#pragma once

// Internal: the primitives that sorting and the sequence operators are made of, in the notation of primitives.h.

#include "weft/graph/node.h"

namespace weft::op {

// (x [b, n, w], numbers): [b, n, w], whose element j along the middle axis is the sum of x's elements 0 to j.
extern const Op& cumsum;

// (x [b, n]) {descending, dims = [k]}: int64 [b, k], the positions of the first k elements of each row in sorted order.
// Equal elements keep their order in both directions, -0 equals 0, and NaNs equal each other and exceed all else.
// A k over n is an error in the run.
extern const Op& argsort;

// Offsets are int64 [n + 1]. Those that do not start at 0, that fall, or that do not end at the token count are an
// error in the run.
// (offsets) {dims = [tokens]}: int64 [tokens], for each token t the i with offsets[i] <= t < offsets[i + 1].
extern const Op& segment_ids;
// (x [tokens, w], offsets) {kind: "add", "maximum" or "minimum"}: [n, w]. NaN and empty segments are as in `reduce`.
extern const Op& segment_reduce;

// (int64 x [n]) {cause}: a copy of x. The first negative element is an error in the run: the cause, a space, its index.
extern const Op& checked;

// A composite. (x [n, ...], int64 order [m], int64 inverse [n]): the rows of x at `order`, which is a permutation.
// Knowing the inverse, its gradient gathers too.
extern const Op& permute;

}  // namespace weft::op
