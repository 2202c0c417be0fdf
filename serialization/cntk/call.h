#pragma once

// Internal: what the lowering of a CNTK operator is written against.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "weft/graph/ops/sequences.h"
#include "weft/serialization/cntk/network.h"
#include "weft/serialization/lowering/matching.h"

namespace weft::cntk {

// A CNTK value. With dynamic axes it is [rows, sample...], where the rows are the batch, the tokens of a sequence axis,
// or the running sequences in a step of a loop. Without, it is one sample.
struct Samples {
  Variable data;
  bool has_rows = false;

  bool is_sequence() const { return has_rows && weft::is_sequence(data); }
  // Of one sample.
  size_t rank() const { return data.rank() - (has_rows ? 1 : 0); }
  Dims sample_dims() const { return {data.dims().end() - static_cast<ptrdiff_t>(rank()), data.dims().end()}; }

  Samples with(Variable other) const { return {std::move(other), has_rows}; }
  // With samples of these sizes and the same element count, which the run checks if it decides a size.
  Samples reshaped(const Dims& sample) const;
  // With leading sizes of 1, up to `wanted` axes in a sample.
  Samples at_rank(size_t wanted) const;
  // With the rows of `like`.
  Samples laid_over(const Samples& like) const;
  // [rows or 1, sample...].
  Variable rows() const;
};

using Results = std::vector<Samples>;

// The operands at one rank and with the same rows or none, so that they broadcast. Free sizes are made to agree, but
// for those of the axis `except`, which is negative.
Results aligned(Results operands, int64_t except = 0);

// CNTK holds indices as floats. This undoes the cast that made them, where there is one.
Variable as_indices(const Variable& floats);

// Where static axis `index` of the file is in a sample of rank `rank`, counting from the end.
int64_t from_end(int64_t index, size_t rank);

// What some operators note for later ones, mostly to spare them arithmetic.
struct Notes {
  struct Padded {
    Variable sequences;
    double fill = 0;
  };

  std::unordered_map<Variable, Variable> one_hot_indices;
  std::unordered_map<Variable, Padded> unpacked;
  std::map<const Vertex*, Sizes> crop_offsets;
  std::map<std::string, Variable> masks;                                                  // Of each sequence axis.
  std::unordered_map<Variable, std::map<std::pair<int64_t, int64_t>, Variables>> chunks;  // By axis and size.
};

// The values of a network as far as it is lowered.
struct Lowering {
  const Network& network;
  std::map<Source, Samples> values;
  Notes notes;
};

struct Call {
  Lowering& lowering;
  const Vertex& vertex;
  const Item& attributes;
  Results operands;  // In one dtype: that of the first that is not a constant.

  const Samples& operator[](size_t index) const { return operands[index]; }
  DType dtype() const { return operands[0].data.dtype(); }
  // The attribute `key`, a static axis, counted from the end of a sample of rank `rank`.
  int64_t axis(std::string_view key, size_t rank) const { return from_end(attributes[key].axis().index, rank); }
};

struct Operator {
  static constexpr size_t any = SIZE_MAX;

  std::string_view name;
  size_t least_inputs = 1;
  size_t most_inputs = 1;
  std::function<Results(const Call& call)> lower;
  // Says which of the attributes is unsupported, as in "with unshared weights", or gives nothing.
  std::string_view (*refusal)(const Item& attributes) = nullptr;
  bool is_elementwise = false;
};

using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators shape_operators();
Operators reducing_operators();
Operators loss_operators();
Operators window_operators();
Operators region_operators();
Operators crop_operators();
Operators stateful_operators();
Operators sequence_operators();

// Null if it is not supported.
const Operator* find_operator(std::string_view name);

// Lowers a function of a supported operator. Errors name it.
Results lower(Lowering& lowering, const Vertex& vertex, Results operands);

// Runs `action`, and puts the vertex's operator and name before any error.
void naming_vertex(const Vertex& vertex, const std::function<void()>& action);

inline bool is_delay(const Vertex& vertex) { return vertex.op == "PastValue" || vertex.op == "FutureValue"; }

// What a PastValue or FutureValue gives beyond the ends: a sample, or one for each sequence.
Samples boundary_of(const Vertex& delay, const Samples& initial);

// Lowers a cycle to a scan, and gives the values of the vertices' outputs that `is_read` outside it.
std::map<Source, Samples> lower_loop(Lowering& lowering, const Component& cycle,
                                     const std::function<bool(const Source&)>& is_read);

}  // namespace weft::cntk
