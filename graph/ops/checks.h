#pragma once

// Internal: what type rules and public operators check with.

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "weft/graph/node.h"
#include "weft/tensor/text.h"

namespace weft {

// Fails in a public function, naming it and the user's line.
template <class... Arguments>
[[noreturn]] void reject(detail::Pattern<Arguments...> pattern, const Arguments&... arguments) {
  CallSite::reject(text(pattern, arguments...));
}

// Runs checks that were written for type rules in a public function, so that a failure names the user's line.
template <class Checks>
auto checking(const Checks& checks) {
  try {
    return checks();
  } catch (const Error& error) {
    CallSite::reject(error.what());
  }
}

// The rest are for type rules. `role` names a value in messages, as in "the weight".

void expect_inputs(const Node& node, size_t count);
void expect_domain(const Variable& x, Domain domain, std::string_view role = "x");
void expect_dtype(const Variable& x, DType dtype, std::string_view role);
void expect_rank(const Variable& x, size_t rank, std::string_view role);
void expect_min_rank(const Variable& x, size_t rank, std::string_view role);
// Settles open dimensions.
void expect_type(const Variable& x, const Type& type, std::string_view role);

// The attribute "axis", which must be below `rank`.
size_t axis_of(const Node& node, size_t rank);

// "a and b differ", or for two sequence axes how to bring them together.
std::string mismatch(const Dim& a, const Dim& b);

// The sizes that `a` and `b` broadcast to, as in NumPy. Settles open dimensions.
Dims broadcast_dims(const Dims& a, const Dims& b);

// Whether `dim` is below zero whatever its symbols stand for.
inline bool is_negative(const Dim& dim) { return dim.known().value_or(0) < 0; }
inline bool is_one(const Dim& dim) { return dim.known() == 1; }

// What holds every position along an axis exactly, and compares fastest.
inline DType position_dtype(const Dim& size) { return size.known().value_or(INT64_MAX) < (1 << 24) ? f32 : i64; }

// The one result of a node, whose rank and size `make_node` then checks.
inline Types result(DType dtype, Dims dims) { return {{dtype, std::move(dims)}}; }

}  // namespace weft
