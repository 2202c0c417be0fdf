#include "weft/graph/ops/byte_matmul.h"

#include <algorithm>

#include "weft/graph/ops/building.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/matmul.h"

namespace weft {
namespace {

Types infer_byte_matmul(const Node& node) {
  expect_inputs(node, 3);
  const Variable& a = node.inputs[0];
  const Variable& b = node.inputs[1];
  expect_rank(a, 2, "the left factor");
  expect_rank(b, 2, "the right factor");
  expect_dtype(b, i8, "the right factor");
  if (!b.dim(0).known() || !b.dim(1).known()) fail("expected a right factor of fixed sizes, but got {}", b.type());
  expect_type(a, {u8, {a.dim(0), b.dim(0)}}, "the left factor");
  expect_type(node.inputs[2], {i32, {b.dim(1)}}, "the start");
  return result(i32, {a.dim(0), b.dim(1)});
}

// Float32 holds any sum of 512 products exactly. A depth that would take too many such pieces goes through float64.
Variables decompose_byte_matmul(const Node& node) {
  constexpr int64_t exact_terms = 512;
  constexpr int64_t most_pieces = 64;
  const int64_t depth = node.inputs[1].dim(0).value();
  const DType dtype = depth > most_pieces * exact_terms ? f64 : f32;
  const int64_t piece = dtype == f64 ? depth : exact_terms;
  Variable total = broadcast(node.inputs[2], node.types[0].dims);
  for (int64_t first = 0; first < depth; first += piece) {
    const auto part = [&](int64_t index) {
      return cast(slice(node.inputs[index], 1 - index, first, std::min(first + piece, depth)), dtype);
    };
    const Variable product = matmul(part(0), part(1));
    total = total + cast(dtype == f64 ? cast(product, i64) : product, i32);
  }
  return {total};
}

}  // namespace

const Op& op::byte_matmul =
    define({.name = "byte_matmul", .infer = infer_byte_matmul, .decompose = decompose_byte_matmul});

}  // namespace weft
