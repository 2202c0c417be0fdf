#pragma once

// Internal: the operators of sparse inputs and of row-wise updates.
//
// A sparse Input is an `input` with the attribute {sparse}, and graphs use it like any other. Compiling swaps it for
// three dense arrays, so a backend sees only the composites below, and needs no kernel for them.

#include <optional>

#include "weft/graph/node.h"

namespace weft {

namespace op {

// (a sparse Input): the values, int64 rows and int64 columns of its stored entries. It is gone before a backend sees
// the graph.
extern const Op& sparse_entries;

// (values [k], int64 rows [k], int64 columns [k], b [n, w]) {dims = [m]}: [m, w], the product of b with the [m, n]
// matrix that has those entries, in any order. An index outside its axis is an error in the run.
extern const Op& sparse_product;

// (x [n, w], int64 indices [k], rows [k, w]): x with those rows replaced; of equal indices the last wins. The result
// may be the very memory of x. A plan takes it that this cannot fail, so an earlier operator must have checked the
// indices.
extern const Op& put_rows;

}  // namespace op

// The number of entries that a sparse Input stores in a run.
Dim entry_count(const Variable& input);

// A matrix as three vectors, with an element for each stored entry.
struct SparseEntries {
  Variable values;
  Variable rows;
  Variable columns;
};

// The entries of `x`, if it is a sparse Input or comes from one by names, casts, transposes and reordered rows.
std::optional<SparseEntries> entries_of(const Variable& x);

// The product of `b` with the matrix of `height` rows that has these entries.
Variable sparse_product(const SparseEntries& entries, const Dim& height, const Variable& b);

}  // namespace weft
