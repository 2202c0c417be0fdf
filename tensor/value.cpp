#include "weft/tensor/value.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constinit std::atomic<bool> is_strict = false;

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

// No length may be over `most`, which `limit` describes.
Tensor offsets_of(const std::vector<int64_t>& lengths, int64_t most, std::string_view limit) {
  std::vector<int64_t> offsets = {0};
  for (const int64_t length : lengths) {
    int64_t end = 0;
    if (length < 0 || length > most || __builtin_add_overflow(offsets.back(), length, &end)) {
      fail("sequence {} has the length {}, but must have 0 to {}, {}", offsets.size() - 1, length, most, limit);
    }
    offsets.push_back(end);
  }
  return Tensor::from({std::ssize(offsets)}, offsets).alias(true);
}

// `shape` with `leading` in place of its first `count` sizes.
Shape with_leading(Shape leading, const Shape& shape, ptrdiff_t count) {
  leading.insert(leading.end(), shape.begin() + count, shape.end());
  return leading;
}

// The first `length` tokens of one row of the dense `padded`, as [length, ...].
Tensor row_of(const Tensor& padded, int64_t row, int64_t length) {
  return padded.slice(0, row, row + 1).reshape(with_leading({}, padded.shape(), 1)).slice(0, 0, length);
}

Shape padded_shape(const Value& value) {
  const std::vector<int64_t> lengths = value.lengths();
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  return with_leading({std::ssize(lengths), longest}, value.data().shape(), 1);
}

// As it is for one sequence, or for sequences of one step.
bool unpacks_as_view(const Value& value, const Shape& padded) {
  return value.data().is_dense() && element_count({padded[0], padded[1]}) == value.data().shape()[0];
}

Tensor padded_copy(const Value& value, const Shape& shape) {
  const Value host = Value::packed(value.data().to(Device::cpu()), value.offsets());
  const Tensor padded = Tensor::zeros(value.data().dtype(), shape);
  for (int64_t row = 0; row < shape[0]; ++row) {
    const Tensor tokens = host.sequence(row);
    row_of(padded, row, tokens.shape()[0]).copy_from(tokens);
  }
  return padded.to(value.data().device());
}

Tensor mask_of(const Value& value, int64_t longest) {
  const Tensor mask = Tensor::zeros(boolean, {value.sequence_count(), longest});
  bool* row = mask.data<bool>();
  for (const int64_t length : value.lengths()) std::fill_n(std::exchange(row, row + longest), length, true);
  return mask.to(value.data().device());
}

}  // namespace

struct Value::Sequences {
  Tensor offsets;
  std::mutex unpacking;
  std::atomic<bool> is_unpacked = false;
  Tensor padded;
  Tensor mask;
};

Value::Value(Tensor tensor) : data_(std::move(tensor)) {}

Value Value::packed(Tensor tokens, Tensor offsets) {
  if (tokens.rank() == 0) fail("packed tokens must be [tokens, ...], but are a scalar");
  check_offsets(offsets, tokens.shape()[0]);
  Value value(std::move(tokens));
  value.sequences_ = std::make_shared<Sequences>(std::move(offsets));
  return value;
}

Value Value::from_tokens(Tensor tokens, const std::vector<int64_t>& lengths) {
  if (tokens.rank() == 0) fail("packed tokens must be [tokens, ...], but are a scalar");
  Tensor offsets = offsets_of(lengths, tokens.shape()[0], "the token count");
  return packed(std::move(tokens), std::move(offsets));
}

Value Value::from_sequences(const std::vector<Tensor>& sequences) {
  if (sequences.empty()) fail("an empty list of sequences has no type; make an empty batch with `from_tokens`");
  const Tensor& first = sequences[0];
  std::vector<int64_t> lengths;
  int64_t total = 0;
  for (const Tensor& tokens : sequences) {
    if (tokens.rank() == 0) fail("sequence {} must be [length, ...], but is a scalar", lengths.size());
    if (tokens.dtype() != first.dtype() || tokens.shape() != with_leading({tokens.shape()[0]}, first.shape(), 1)) {
      fail("sequences may differ only in length, but sequence 0 is {}{} and sequence {} is {}{}", first.dtype(),
           first.shape(), lengths.size(), tokens.dtype(), tokens.shape());
    }
    total += lengths.emplace_back(tokens.shape()[0]);
  }
  const Value host = from_tokens(Tensor::empty(first.dtype(), with_leading({total}, first.shape(), 1)), lengths);
  for (int64_t i = 0; i < std::ssize(sequences); ++i) host.sequence(i).copy_from(sequences[static_cast<size_t>(i)]);
  return packed(host.data().to(first.device()), host.offsets());
}

Value Value::from_padded(const Tensor& padded, const std::vector<int64_t>& lengths) {
  const Shape& shape = padded.shape();
  if (padded.rank() < 2 || shape[0] != std::ssize(lengths)) {
    fail("padded sequences must be [{0}, time, ...] for {0} lengths, but are {1}", lengths.size(), shape);
  }
  const Tensor offsets = offsets_of(lengths, shape[1], "the padded length");
  const Shape packed_shape = with_leading({offsets.data<const int64_t>()[shape[0]]}, shape, 2);
  if (packed_shape[0] == element_count({shape[0], shape[1]})) {
    return packed(padded.dense().reshape(packed_shape).alias(padded.is_read_only()), offsets);
  }
  const Tensor source = padded.to(Device::cpu()).dense();
  const Value host = packed(Tensor::empty(padded.dtype(), packed_shape), offsets);
  for (int64_t row = 0; row < shape[0]; ++row) {
    host.sequence(row).copy_from(row_of(source, row, lengths[static_cast<size_t>(row)]));
  }
  return packed(host.data().to(padded.device()).alias(padded.is_read_only()), offsets);
}

Value::Sequences& Value::sequences() const {
  if (!is_sequence()) fail("{}{} is a plain tensor, which has no sequence offsets", data_.dtype(), data_.shape());
  return *sequences_;
}

const Tensor& Value::offsets() const { return sequences().offsets; }

int64_t Value::sequence_count() const { return offsets().size() - 1; }

std::vector<int64_t> Value::lengths() const {
  std::vector<int64_t> lengths = offsets().to_vector<int64_t>();
  for (size_t i = 0; i + 1 < lengths.size(); ++i) lengths[i] = lengths[i + 1] - lengths[i];
  lengths.pop_back();
  return lengths;
}

Tensor Value::sequence(int64_t index) const {
  if (index < 0 || index >= sequence_count()) fail("there is no sequence {} among {}", index, sequence_count());
  const int64_t stride = offsets().strides()[0];
  const int64_t* start = offsets().data<const int64_t>() + index * stride;
  return data_.slice(0, start[0], start[stride]);
}

const Tensor& Value::padded() const {
  if (is_strict && !sequences().is_unpacked && !unpacks_as_view(*this, padded_shape(*this))) {
    fail("strict mode forbids copying packed {}{} to the padded {} unasked; call `unpack` first", data_.dtype(),
         data_.shape(), padded_shape(*this));
  }
  return unpack();
}

const Tensor& Value::mask() const {
  padded();
  return sequences().mask;
}

const Tensor& Value::unpack() const {
  Sequences& shared = sequences();
  const std::scoped_lock lock(shared.unpacking);
  if (!shared.is_unpacked) {
    const Shape shape = padded_shape(*this);
    shared.padded = (unpacks_as_view(*this, shape) ? data_.reshape(shape) : padded_copy(*this, shape)).alias(true);
    shared.mask = mask_of(*this, shape[1]).alias(true);
    shared.is_unpacked = true;
  }
  return shared.padded;
}

const Tensor& Value::unpack(const Shape& expected) const {
  const Shape shape = padded_shape(*this);
  if (shape != expected) fail("expected sequences that unpack to {}, but these unpack to {}", expected, shape);
  return unpack();
}

void set_strict_unpacking(bool on) { is_strict = on; }

}  // namespace weft
