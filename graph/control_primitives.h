#pragma once

// Internal: the operators that the runtime carries out itself, because data decides what runs.

#include <cstddef>
#include <span>
#include <string_view>

#include "weft/graph/node.h"

namespace weft {

namespace op {

// {dims = [tokens]}: the int64 [batch + 1] offsets of a sequence axis of the inputs. The executor supplies them.
extern const Op& offsets;

// (int64 counts [n]) {dims = [symbol]}: binds the symbol to the last of the counts. If it is a token symbol, the counts
// are the offsets of its sequences. The result is an empty int64 [0], which `sized_range` makes its readers depend on.
extern const Op& range;

// (offsets, sequences..., initial states..., captured...) {body, sequences, states, reverse, dims = [tokens]}: the
// final states, then the body's other outputs for all steps.
//
// Sequences and those outputs are [tokens, ...] in time-major order: step 0 of every sequence, then step 1, with the
// sequences sorted from longest to shortest. States are [batch, ...] in that same order, so the live rows of a step
// are a prefix. The body takes the step's rows of each sequence and each state, and the captured values; it gives the
// next states, then its other outputs. Its row count is the symbol `scan_rows`.
extern const Op& scan;

// (bool scalar, operands...) {then, otherwise}: the outputs of one of two Functions of the operands.
extern const Op& cond;

// (bool scalar, states..., captured...) {body}: the last condition and the final states. While the condition holds,
// the body takes the states and the captured values, and gives the next condition and the next states.
extern const Op& while_loop;

}  // namespace op

inline constexpr std::string_view scan_rows = "scan.rows";
// The number of sequences, on every sequence axis.
inline constexpr std::string_view batch_symbol = "batch";

// A symbol like `like` that no other graph has.
Dim fresh_symbol(const Dim& like);

// 0 to the last of `counts`, exclusive, along a fresh symbol like `like`.
Variable sized_range(const Variable& counts, const Dim& like);

// The offsets of the sequences that `x` holds; null if its first axis is not a sequence axis.
Variable find_offsets(const Variable& x);

// The inputs of a scan, or the inputs of its body, by role.
template <class T>
struct ScanParts {
  std::span<const T> sequences;
  std::span<const T> states;
  std::span<const T> captured;

  ScanParts(const Node& scan, std::span<const T> all)
      : sequences(all.first(static_cast<size_t>(scan.attributes.integer("sequences")))),
        states(all.subspan(sequences.size(), static_cast<size_t>(scan.attributes.integer("states")))),
        captured(all.subspan(sequences.size() + states.size())) {}
};

}  // namespace weft
