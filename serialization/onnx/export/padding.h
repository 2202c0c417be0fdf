#pragma once

// Internal: between packed tokens and the padded arrays that ONNX's interface and operators want.

#include <optional>

#include "weft/graph/node.h"

namespace weft::onnx_export {

class Padding {
 public:
  // [batch, time, ...], with zeros after each sequence. By default the time is that of the longest.
  static Padding by_sequence(const Variable& offsets, const Dim& tokens, const std::optional<Dim>& time = {});
  // [time, batch, ...], for tokens in the order of `op::scan`. There is at least one step. A sequence that has ended
  // repeats the longest one's token, so that a step never sees an index that no real row has.
  static Padding by_step(const Variable& offsets, const Dim& tokens);

  // The two leading sizes.
  const Dims& dims() const { return dims_; }
  // int64 [batch], in the padded order.
  const Variable& lengths() const { return lengths_; }
  // bool `dims`: whether a token is real. Null if all are.
  const Variable& mask() const { return mask_; }

  Variable padded(const Variable& tokens) const;
  Variable packed(const Variable& padded) const;

 private:
  Dim tokens_;
  Dims dims_;
  Variable lengths_;
  Variable mask_;
  Variable sources_;  // int64 `dims`: the token at each place. The token count stands for zeros.
};

}  // namespace weft::onnx_export
