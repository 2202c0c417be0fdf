// Matrix products and the determinant.

#include "weft/serialization/onnx/operators/products.h"

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// The elimination is unrolled.
constexpr int64_t max_determinant_order = 256;

Variables lower_matmul(Call& call) { return {matrix_product(call.input(0), call.input(1))}; }

Variables lower_gemm(Call& call) {
  if (call.opset() < 7) call.ignore("broadcast");  // C broadcasts either way.
  const Variable a = transposed_if(call, "transA", call.opset() < 29 ? ranked_input(call, 0, 2, "A") : call.input(0));
  const Variable b = transposed_if(call, "transB", ranked_input(call, 1, 2, "B"));
  const Variable product = scaled(matrix_product(a, b), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  const Variable c = call.optional_input(2);
  return {c && beta != 0 ? plus_optional(product, scaled(c, beta)) : product};
}

Variables lower_fused_matmul(Call& call) {
  const auto factor = [&](size_t index, const std::string& letter) {
    const Variable x = call.input(index);
    return transposed_if(call, "trans" + letter, call.flag("transBatch" + letter) ? move_axis(x, 0, -2) : x);
  };
  const Variable a = factor(0, "A");
  return {scaled(matrix_product(a, factor(1, "B")), call.real("alpha", 1))};
}

// Every group's product is taken and the chosen ones are kept, which needs no copy of a weight for each row.
Variables lower_grouped_matmul(Call& call) {
  const Variable x = ranked_input(call, 0, 2, "the input");
  const Variable weights = transposed_if(call, "transB", ranked_input(call, 1, 3, "the weights"));
  const Variable groups = conformed(ranked_input(call, 2, 2, "the group indices"), 0, x.dim(0));
  const Variable all = plus_optional(move_axis(matrix_product(x, weights), 0, 1), call.optional_input(3));
  return {take_along_axis(all, unsqueeze(groups, -1), 1)};
}

// Gaussian elimination with partial pivoting. Each round takes the first row and column off the matrices.
Variables lower_det(Call& call) {
  const Variable x = call.input(0);
  expect_min_rank(x, 2, "X");
  expect_domain(x, Domain::floats, "X");
  const int64_t order = x.dim(-1).known().value_or(x.dim(-2).known().value_or(-1));
  if (order < 0 || order > max_determinant_order) {
    fail("expected matrices of a fixed order up to {}, but got {}", max_determinant_order, x.type());
  }
  const Dims batch = dims_between(x.dims(), 0, x.rank() - 2);
  Variable rest = widen(conformed(x, joined(batch, {order, order})));
  Variable determinant = full({rest.dtype(), joined(batch, {1, 1})}, 1);
  for (int64_t size = order; size > 0; --size) {
    const Variable choice = argmax(abs(slice(rest, -1, 0, 1)), -2, true);
    const Variable row = take_along_axis(rest, choice, -2);
    const Variable pivot = slice(row, -1, 0, 1);
    determinant = determinant * where(equal(choice, 0), pivot, -pivot);
    if (size == 1) break;
    const Variable is_chosen = equal(unsqueeze(arange(size - 1) + 1, 1), choice);
    const Variable others = where(is_chosen, slice(rest, -2, 0, 1), slice(rest, -2, 1, size));
    const Variable multiples = slice(others, -1, 0, 1) / where(equal(pivot, 0), 1, pivot);
    rest = slice(others, -1, 1, size) - multiples * slice(row, -1, 1, size);
  }
  return {cast(reshape(determinant, batch), x.dtype())};
}

const Family family("Linear algebra", {{"Det", lower_det, 11, "An order that is symbolic or over 256"},
                                       {"Gemm", lower_gemm},
                                       {"GroupedMatMul", lower_grouped_matmul, 29},
                                       {"MatMul", lower_matmul},
                                       {"com.microsoft.FusedMatMul", lower_fused_matmul}});

}  // namespace

Variable matrix_product(const Variable& a, const Variable& b) {
  expect_min_rank(a, 1, "the left factor");
  expect_min_rank(b, 1, "the right factor");
  const Variable left = conformed(a, -1, b.dim(b.rank() == 1 ? -1 : -2));
  if (a.rank() <= 2 || b.rank() <= 2) return matmul(left, b);
  const Variables factors = broadcastable({left, b}, 2);
  return matmul(factors[0], factors[1]);
}

Variable transposed_if(Call& call, std::string_view name, const Variable& x) {
  return call.integer(name, 0) != 0 && x.rank() > 1 ? transpose(x) : x;
}

}  // namespace weft::onnx_import
