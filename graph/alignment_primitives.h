#pragma once

// Internal: the operators that relate each sequence of one batch to its counterpart in another.
//
// Each takes two int64 [batch + 1] offsets, which may be one variable. Offsets that do not start at 0, that fall, or
// that do not end at their token count are an error in the run. Any sequence may be empty.

#include "weft/graph/node.h"

namespace weft {

namespace op {

// (q [m, heads, d], k [n, heads, d], v [n, heads, e], offsets of q, offsets of k and v) {scale: real, causal: 0 or 1}:
// y [m, heads, e], and the log-sum-exp [m, heads] of each query's scores `scale * q . k`, which is float32 for 16-bit
// floats and passes no gradient on.
//
// A query sees the keys of its sequence. If causal, query i of M sees the first i + 1 + N - M of N keys. One that sees
// none gives zeros, and a log-sum-exp of minus infinity. A value that is not finite may reach every query of its own
// sequence and head.
extern const Op& attention;
// (the five inputs of `attention`, y, log-sum-exp, dy) {scale, causal}: dq, dk, dv.
extern const Op& attention_gradient;

// (log-probabilities [m, classes], float32 or float64; int64 labels [n]; the offsets of each) {blank}: [batch], minus
// the logarithm of the total probability of the paths that spell the labels; infinity if there is none. A label that is
// the blank, or outside [0, classes), is an error in the run.
extern const Op& ctc_loss;
// (the four inputs of `ctc_loss`, dloss [batch]) {blank}: [m, classes], zero for a sequence of infinite loss.
extern const Op& ctc_gradient;

// (int64 [m], int64 [n], the offsets of each): int64 [batch], the Levenshtein distances.
extern const Op& edit_distance;

}  // namespace op

// For type rules: checks the two offsets, and gives the number of sequences.
Dim paired_batch(const Variable& offsets, const Variable& other_offsets);

}  // namespace weft
