#include "weft/training/used_rows.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/building.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sorting.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/primitives.h"
#include "weft/graph/sparse_primitives.h"
#include "weft/training/state.h"

namespace weft {
namespace {

// A sparse matrix, whose rows are those of the gradient, times a dense one.
struct Product {
  SparseEntries left;
  Variable right;
};

std::optional<Product> product_of(const Variable& term) {
  const Node& node = term.node();
  if (node.is(op::matmul)) {
    const std::optional<SparseEntries> left = entries_of(node.inputs[0]);
    return left ? std::optional(Product{*left, node.inputs[1]}) : std::nullopt;
  }
  if (!node.is(op::reshape) || node.inputs[0].dims() != joined({1}, term.dims())) return std::nullopt;
  const Node& scatter = node.inputs[0].node();
  if (!scatter.is(op::scatter_add)) return std::nullopt;
  const Variable rows = squeeze(scatter.inputs[1], 0);
  return Product{{full({term.dtype(), rows.dims()}, 1), rows, arange(rows.dim(0))}, squeeze(scatter.inputs[0], 0)};
}

// Empty if some term is no such product.
std::vector<Product> products_in(const Variable& gradient) {
  const DType dtype = arithmetic_type(gradient.dtype());
  std::vector<Product> products;
  std::vector<std::pair<Variable, Variable>> terms = {{gradient, scalar(1, dtype)}};
  while (!terms.empty()) {
    const auto [term, factor] = terms.back();
    terms.pop_back();
    if (term.dims() != gradient.dims()) return {};
    const Variables& operands = term.node().inputs;
    const std::optional<ScalarOp> operation = term.node().op->scalar;
    if (operation == ScalarOp::add || operation == ScalarOp::cast) {
      for (const Variable& operand : operands) terms.emplace_back(operand, factor);
    } else if (operation == ScalarOp::multiply && (operands[0].rank() == 0 || operands[1].rank() == 0)) {
      const size_t side = operands[0].rank() == 0 ? 0 : 1;
      terms.emplace_back(operands[1 - side], factor * cast(operands[side], dtype));
    } else if (operation == ScalarOp::divide && operands[1].rank() == 0) {
      terms.emplace_back(operands[0], factor / cast(operands[1], dtype));
    } else if (const std::optional<Product> product = product_of(term)) {
      const auto& [values, rows, columns] = product->left;
      products.push_back({{cast(values, dtype) * factor, rows, columns}, cast(product->right, dtype)});
    } else {
      return {};
    }
  }
  return products;
}

// Numbers the distinct values of int64 `indices` [k], which lie in [0, height).
struct Distinct {
  Distinct(const Variable& indices, const Dim& height) : capacity(min_of(indices.dim(0), height)) {
    const Variable order = argsort(indices);
    const Variable sorted = gather(indices, order);
    const Variable is_new = cast(not_equal(sorted, slice(pad(sorted, 0, 1, 0, -1), 0, 0, indices.dim(0))), i64);
    const Variable sorted_numbers = cumsum(is_new) - 1;
    numbers = scatter_into_zeros(sorted_numbers, order, 0, indices.dim(0));
    filled = minimum(arange(capacity), sum(is_new) - 1);
    values = gather(scatter_into_zeros(sorted * is_new, sorted_numbers, 0, capacity), filled);
  }

  Dim capacity;
  Variable numbers;  // [k]: of each index.
  Variable filled;   // [capacity]: 0, 1, 2... up to the last number, which then repeats.
  Variable values;   // [capacity]: what each of those stands for.
};

}  // namespace

std::optional<UsedRows> used_rows(const Variable& gradient) {
  if (gradient.rank() != 2) return std::nullopt;
  std::vector<Product> products = products_in(gradient);
  if (products.empty()) return std::nullopt;

  Variables indices;
  for (const Product& product : products) indices.push_back(product.left.rows);
  const Distinct distinct(concat(indices), gradient.dim(0));
  Variable total;
  Dim start = 0;
  for (auto& [left, right] : products) {
    const Dim end = start + left.rows.dim(0);
    left.rows = slice(distinct.numbers, 0, std::exchange(start, end), end);
    const Variable share = sparse_product(left, distinct.capacity, right);
    total = total ? total + share : share;
  }
  return UsedRows{distinct.values, gather(total, distinct.filled)};
}

Variables lazy_row_uses(const Optimizer& optimizer, const Variables& parameters, const Variables& gradients,
                        const Variable& rate) {
  Variables uses(parameters.size());
  const auto is_by_rows = [](const Variable& gradient) {
    return gradient.rank() == 2 && !products_in(gradient).empty();
  };
  if (!optimizer.updates || std::ranges::none_of(gradients, is_by_rows)) return uses;
  std::unordered_set<Variable> lazy;
  for (const Update& update : optimizer.updates(parameters, gradients, rate)) {
    if (is_lazy(update)) lazy.insert(update.state);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!lazy.contains(parameters[i])) continue;
    for (const Product& product : products_in(gradients[i])) {
      const Variable& rows = product.left.rows;
      const Variable counts = scatter_into_zeros(full({f32, rows.dims()}, 1), rows, 0, gradients[i].dim(0));
      uses[i] = uses[i] ? uses[i] + counts : counts;
    }
  }
  return uses;
}

// The unused rows add their zeros to a used one.
Variable by_used_rows(const Variable& gradient, const Variable& uses) {
  const Dim& height = gradient.dim(0);
  return scatter_into_zeros(gradient, where(uses > 0, arange(height), argmax(uses)), 0, height);
}

}  // namespace weft
