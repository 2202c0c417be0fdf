#pragma once

// Internal: readings of inputs and attributes that several families share.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/serialization/onnx/table.h"

namespace weft::onnx_import {

// An input of one element, which exporters write with any rank. Null if it is left out.
inline Variable optional_scalar(Call& call, size_t index) {
  return call.has_input(index) ? reshape_agreeing(call.input(index), {}) : Variable();
}

inline Variable scalar_input(Call& call, size_t index) { return reshape_agreeing(call.input(index), {}); }

// The value of an input, if it is a Constant of one element.
inline std::optional<double> known_number(Call& call, size_t index) {
  if (element_count(call.input(index).dims()) != 1) return std::nullopt;
  const std::optional<Tensor> value = call.known(index);
  return value ? std::optional(value->item()) : std::nullopt;
}

template <class T>
T only_element(const std::vector<T>& elements, size_t index) {
  if (elements.size() != 1) fail("expected one element in input {}, but got {}", index, elements.size());
  return elements[0];
}

inline int64_t fixed_integer(Call& call, size_t index) { return only_element(call.fixed_integers(index), index); }
inline Dim size_input(Call& call, size_t index) { return only_element(call.sizes(index), index); }

inline Variable ranked_input(Call& call, size_t index, size_t rank, std::string_view role) {
  Variable x = call.input(index);
  expect_rank(x, rank, role);
  return x;
}

inline int64_t positive(Call& call, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t value = call.integer(name, fallback);
  if (value < 1) fail("expected {} to be 1 or more, but got {}", name, value);
  return value;
}

// `axis` of `x`, counted from the front.
inline int64_t axis_in(const Variable& x, int64_t axis) { return static_cast<int64_t>(normalize_axis(axis, x.rank())); }

// For each of `rank` axes, whether it is among `axes`, which must be distinct.
inline std::vector<bool> marked(const Axes& axes, size_t rank) {
  std::vector<bool> marks(rank);
  for (const int64_t axis : axes) {
    if (marks[normalize_axis(axis, rank)]) fail("expected distinct axes, but got {}", axes);
    marks[normalize_axis(axis, rank)] = true;
  }
  return marks;
}

inline void expect_distinct(const Axes& axes, size_t rank) { marked(axes, rank); }

// The axes of `x` from `first` on.
inline Axes axes_from(const Variable& x, int64_t first) {
  Axes axes;
  for (int64_t axis = first; axis < std::ssize(x.dims()); ++axis) axes.push_back(axis);
  return axes;
}

// `x` at one position of `axis`, without that axis.
inline Variable picked(const Variable& x, int64_t axis, int64_t position) {
  return squeeze(slice(x, axis, position, position + 1), axis);
}

// `x + term`, where the term may be null and broadcasts to `x`.
inline Variable plus_optional(const Variable& x, const Variable& term) {
  return term ? x + broadcastable_to(term, x.dims()) : x;
}

inline Variable scaled(const Variable& x, double factor) { return factor == 1 ? x : x * factor; }

}  // namespace weft::onnx_import
