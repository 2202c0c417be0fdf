#pragma once

// Internal: running a model that was saved for one sample on many. Each value that depends on the samples has them on
// one axis, whose size is a multiple of a freed symbol.

#include <span>
#include <unordered_map>

#include "weft/serialization/onnx/call.h"

namespace weft::onnx_import {

class FreedBatch {
 public:
  // `symbols` stand for batch sizes which the file fixes at 1. Mostly there is none.
  explicit FreedBatch(Dims symbols) : symbols_(std::move(symbols)) {}

  std::span<const Dim> symbols() const { return symbols_; }
  // The symbol that `dims` depend on, if any.
  std::optional<Dim> in(const Dims& dims) const;

  // Where one sample of `x` would be reshaped to `dims`, the sizes for the whole batch.
  Dims reshaped_dims(const Variable& x, Dims dims) const;

  // Notes where the samples lie in a node's results. It fails if one sample's depend on the others, or on its place.
  void follow(Call& call, const Variables& results);

 private:
  Dim rounds_of(const Variable& x) const;
  Dim count_before_samples(const Variable& x, const Dim& batch) const;
  std::optional<Dim> rounds_after(const Call& call, const Variables& inputs, const Variable& y, const Dim& batch) const;

  Dims symbols_;
  // How often a variable's axis goes through the samples, if more than once: [time, batch] merged does so `time` times.
  std::unordered_map<Variable, Dim> rounds_;
};

}  // namespace weft::onnx_import
