#pragma once

// Internal: the operators that nodes are made of, each with its inputs and {attributes}. Elementwise operators are in
// scalar_op.h; they broadcast as in NumPy. Axes in attributes are never negative.

#include <cstdint>

#include "weft/graph/node.h"

namespace weft::op {

// Leaves.
extern const Op& input;        // {dtype, dims}
extern const Op& placeholder;  // {dtype, dims}
extern const Op& parameter;    // {dtype, dims, trainable}
extern const Op& constant;     // {dtype, dims}
extern const Op& random_key;   // uint64[2], which the executor supplies: its seed and the number of the run.

// Sources.
extern const Op& size;  // {dims}: their product, an int64 scalar.
extern const Op& iota;  // {dims = [n]}: 0 to n - 1, int64.
// (key) {dims, stream}: float32. Element i is `unit_float(philox(key[0] ^ stream, key[1], i / 4)[i % 4])`.
extern const Op& random;

// Views. A plan turns them into strides, so they have no kernels.
extern const Op& reshape;    // (x) {dims}
extern const Op& transpose;  // (x) {permutation}: axis i of the result is axis permutation[i] of x.
extern const Op& broadcast;  // (x) {dims}
extern const Op& slice;      // (x) {starts: Dims, steps, dims}: an entry for each axis; steps may be negative.
// (parts...) {axis}. It has no kernel either: a plan has the parts written in place.
extern const Op& concat;

// (x) {kind: "add", "multiply", "maximum" or "minimum"; axes, ascending}: reduced axes stay, with size 1.
extern const Op& reduce;

// An index outside [0, n) is an error in the run.
extern const Op& gather;       // (x [b, n, w], int64 indices [b, k]): [b, k, w].
extern const Op& scatter_add;  // (updates [b, k, w], int64 indices [b, k]) {dims = [n]}: sums into zeros [b, n, w].

// (a [batch..., m, k], b [batch..., k, n]), of one rank and dtype. A batch axis of size 1 broadcasts.
extern const Op& matmul;

// The rest of this group have the attributes of a Window, over 1 to 3 spatial axes. Activations are channels-last,
// x [batch, spatial..., in] and y [batch, spatial..., out], and a weight is [out, in / groups, window...].
extern const Op& conv;                  // (x, weight) {groups}: y.
extern const Op& conv_data_gradient;    // (dy, weight) {groups, dims of x}: dx. Also the transposed convolution.
extern const Op& conv_weight_gradient;  // (x, dy) {groups, dims of the weight}.
// (x) {kind}: "max"; "average", over the elements inside x; or "average_padded", over the whole window. The maximum
// is the first NaN or else the first greatest element. With "max", (x, values) picks from `values` at x's maxima.
extern const Op& pool;
// (dy) {kind, dims of x}, or with "max" (dy, x): dx.
extern const Op& pool_gradient;

// Composites, which decompose. Means, variances and deviations of 16-bit floats are float32.
extern const Op& split;          // (x) {axis, dims: the size of each part}: the parts.
extern const Op& softmax;        // (x), over the last axis.
extern const Op& log_softmax;    // (x), over the last axis.
extern const Op& cross_entropy;  // (logits [n, classes], int64 labels [n]): [n].
// (x [..., w], scale [w], bias [w]) {epsilon}: y, and the mean and 1 / sqrt(variance + epsilon), both [..., 1].
extern const Op& layer_norm;
extern const Op& layer_norm_gradient;  // (dy, x, scale, mean, inverse deviation): dx, dscale, dbias.
// (x [..., c], scale [c], bias [c]) {epsilon}: y, and the mean and biased variance of each channel, both [c].
extern const Op& batch_norm;

// Markers, which give their first input and are gone before a backend sees the graph.
extern const Op& identity;         // (x): carries a name.
extern const Op& stop_gradient;    // (x)
extern const Op& custom_gradient;  // (y, inputs..., others...) {gradient: Function, count of inputs}
extern const Op& by_mode;          // (in evaluation, in training): one of the two.
extern const Op& with_update;      // (x, state, next): in training, computing x also updates the Parameter `state`.

// (inputs...) {region}: fused elementwise operations and reductions. See region.h.
extern const Op& fused;

}  // namespace weft::op

namespace weft {

// A window that slides over the spatial axes. Each member has an entry for each axis.
struct Window {
  Integers sizes;
  Integers strides;
  Integers dilations;
  Integers pads_before;
  Integers pads_after;

  static Window from(const Attributes& attributes);
  Attributes attributes() const;
};

// The "kind" of a `reduce` node.
ScalarOp reduction_of(const Node& node);

inline bool is_view(const Node& node) {
  return node.is(op::reshape) || node.is(op::transpose) || node.is(op::broadcast) || node.is(op::slice);
}

}  // namespace weft
