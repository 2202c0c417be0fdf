#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "weft/tensor/tensor.h"

namespace weft {

// What a program takes and gives: a plain tensor, or a batch of sequences packed end to end.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor);

  // `tokens` is [tokens, ...]. `offsets` is int64 [batch + 1] on the host: it starts at 0, never falls and ends at the
  // token count. Neither is copied.
  static Value packed(Tensor tokens, Tensor offsets);

  bool is_sequence() const { return sequences_ != nullptr; }

  // The plain tensor, or the packed tokens.
  const Tensor& data() const { return data_; }
  // An error for a plain tensor.
  const Tensor& offsets() const;

 private:
  struct Sequences;

  Tensor data_;
  std::shared_ptr<Sequences> sequences_;
};

using Values = std::vector<Value>;

}  // namespace weft
