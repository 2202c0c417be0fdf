#include "weft/tensor/value.h"

#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

void check_offsets(const Tensor& offsets, int64_t token_count) {
  if (offsets.dtype() != i64 || offsets.rank() != 1 || offsets.size() == 0 || !offsets.device().is_cpu()) {
    fail("sequence offsets must be int64[batch + 1] on cpu, but are {}{} on {}", offsets.dtype(), offsets.shape(),
         offsets.device());
  }
  const int64_t* first = offsets.data<const int64_t>();
  const auto at = [&](int64_t i) { return first[i * offsets.strides()[0]]; };
  const int64_t last = offsets.size() - 1;
  if (at(0) != 0) fail("sequence offsets must start at 0, but start at {}", at(0));
  for (int64_t i = 1; i <= last; ++i) {
    if (at(i) < at(i - 1)) fail("sequence offsets must not fall, but offset {} is {}, after {}", i, at(i), at(i - 1));
  }
  if (at(last) != token_count) {
    fail("sequence offsets must end at the token count, {}, but end at {}", token_count, at(last));
  }
}

}  // namespace

struct Value::Sequences {
  Tensor offsets;
};

Value::Value(Tensor tensor) : data_(std::move(tensor)) {}

Value Value::packed(Tensor tokens, Tensor offsets) {
  if (tokens.rank() == 0) fail("packed tokens must be [tokens, ...], but are a scalar");
  check_offsets(offsets, tokens.shape()[0]);
  Value value(std::move(tokens));
  value.sequences_ = std::make_shared<Sequences>(Sequences{std::move(offsets)});
  return value;
}

const Tensor& Value::offsets() const {
  if (!is_sequence()) fail("{}{} is a plain tensor, which has no sequence offsets", data_.dtype(), data_.shape());
  return sequences_->offsets;
}

}  // namespace weft
