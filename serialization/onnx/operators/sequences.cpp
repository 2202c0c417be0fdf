// ONNX's sequences and optionals, which exist only while a model loads: as lists of variables, and as nothing.

#include <algorithm>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/agreement.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/scope.h"
#include "weft/serialization/onnx/table.h"
#include "weft/tensor/text.h"

namespace weft::onnx_import {
namespace {

constexpr int64_t max_length = 1 << 14;

Variables sequence_input(Call& call) {
  Item item = item_input(call, 0);
  if (auto* sequence = std::get_if<Variables>(&item)) return std::move(*sequence);
  fail("expected a sequence as its first input");
}

// The input `index`, or else `last`. A negative position counts from the end.
int64_t position_of(Call& call, size_t index, int64_t length, int64_t last) {
  const int64_t given = call.has_input(index) ? call.fixed(index).reshape({}).cast(i64).to_vector<int64_t>()[0] : last;
  if (given < -length || given > last) fail("the position {} is outside a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

Variables lower_empty(Call& call) {
  call.ignore("dtype");  // The tensors that are inserted have their own.
  return give(call, {Variables()});
}

Variables lower_construct(Call& call) { return give(call, {call.inputs()}); }
Variables lower_length(Call& call) { return {size_value(sequence_input(call).size())}; }

Variables lower_at(Call& call) {
  const Variables sequence = sequence_input(call);
  call.input(1);
  return {sequence[position_of(call, 1, std::ssize(sequence), std::ssize(sequence) - 1)]};
}

Variables lower_insert(Call& call) {
  Variables sequence = sequence_input(call);
  if (std::ssize(sequence) >= max_length) fail("a sequence has over {} tensors", max_length);
  sequence.insert(sequence.begin() + position_of(call, 2, std::ssize(sequence), std::ssize(sequence)), call.input(1));
  return give(call, {sequence});
}

Variables lower_erase(Call& call) {
  Variables sequence = sequence_input(call);
  sequence.erase(sequence.begin() + position_of(call, 1, std::ssize(sequence), std::ssize(sequence) - 1));
  return give(call, {sequence});
}

Variables lower_split(Call& call) {
  const Variable x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const bool squeezes = !call.flag("keepdims", true) && !call.has_input(1);
  const Dim size = x.dims()[normalize_axis(axis, x.rank())];
  Dims sizes = call.has_input(1) ? call.sizes(1) : Dims{1};
  if (!call.has_input(1) || call.input(1).rank() == 0) {
    const Dim part = sizes[0];
    const int64_t count = part.known().value_or(1) > 0 ? ((size - 1) / part + 1).known().value_or(-1) : -1;
    if (count < 0 || count > max_length)
      fail("expected a fixed count of up to {} parts, but got {} / {}", max_length, size, part);
    sizes.assign(static_cast<size_t>(count), part);
    if (count > 0) sizes.back() = size - part * (count - 1);
  }
  Dim total = 0;
  for (const Dim& part : sizes) total = total + part;
  Variables parts = sizes.empty() ? Variables() : split(conformed(x, axis, total), sizes, axis);
  for (Variable& part : parts) part = squeezes ? squeeze(part, axis) : part;
  return give(call, {parts});
}

Variables lower_concat(Call& call) {
  Variables parts = sequence_input(call);
  if (parts.empty()) fail("the sequence is empty");
  const int64_t axis = call.integer("axis");
  const bool adds_axis = call.flag("new_axis");
  for (Variable& part : parts) {
    if (adds_axis) part = unsqueeze(part, axis);
    Dims dims = parts[0].dims();
    dims[normalize_axis(axis, dims.size())] = part.dims()[normalize_axis(axis, part.rank())];
    part = conformed(part, dims);
  }
  return {concat(parts, axis)};
}

Variables lower_optional(Call& call) {
  call.ignore("type");  // Of an optional that holds nothing.
  return give(call, {item_input(call, 0)});
}

Variables lower_has_element(Call& call) {
  return {constant(Tensor::scalar(!std::holds_alternative<std::monostate>(item_input(call, 0))))};
}

Variables lower_get_element(Call& call) {
  if (!call.has_input(0)) fail("the optional holds nothing");
  return give(call, {item_input(call, 0)});
}

constexpr std::string_view needs_position = "A position that only the run knows";

const Family family("Sequences and optionals",
                    {{"SequenceEmpty", lower_empty, 11},
                     {"SequenceConstruct", lower_construct, 11},
                     {"SequenceLength", lower_length, 11},
                     {"SequenceAt", lower_at, 11, needs_position},
                     {"SequenceInsert", lower_insert, 11, needs_position},
                     {"SequenceErase", lower_erase, 11, needs_position},
                     {"SplitToSequence", lower_split, 11, "A count of parts that only the run knows"},
                     {"ConcatFromSequence", lower_concat, 11},
                     {"Optional", lower_optional, 15},
                     {"OptionalHasElement", lower_has_element, 15},
                     {"OptionalGetElement", lower_get_element, 15}});

}  // namespace
}  // namespace weft::onnx_import
