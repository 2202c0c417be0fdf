// Einsum, as one matmul for each operand after the first.

#include <algorithm>
#include <map>

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/sources.h"
#include "weft/serialization/onnx/operators/arguments.h"

namespace weft::onnx_import {
namespace {

// An operand of Einsum, with a label for each axis. The axes under an ellipsis are labelled 1, 2, ... from the last.
struct Factor {
  Variable value;
  std::string labels;
};

bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

// Those of `labels` that are, or are not, in `others`.
std::string filtered(std::string labels, std::string_view others, bool are_in) {
  std::erase_if(labels, [&](char label) { return has_label(others, label) != are_in; });
  return labels;
}

std::string ellipsis_labels(size_t count) {
  std::string labels;
  for (size_t label = count; label > 0; --label) labels += static_cast<char>(label);
  return labels;
}

// The labels of a term whose ellipsis, if it has one, stands for `count` axes.
std::string labels_of(const std::string& term, size_t count) {
  const size_t dots = term.find("...");
  std::string labels = term;
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, is_letter)) fail("expected letters and at most one ellipsis, but got \"{}\"", term);
  return dots == std::string::npos ? labels : labels.insert(dots, ellipsis_labels(count));
}

Factor labelled(const Variable& x, const std::string& term) {
  const size_t letters = std::ranges::count_if(term, is_letter);
  Factor factor = {x, labels_of(term, x.rank() - std::min(letters, x.rank()))};
  if (factor.labels.size() != x.rank()) fail("expected a label for each axis of {}, but got \"{}\"", x.type(), term);
  return factor;
}

Axes axes_of(const Factor& factor, std::string_view labels) {
  Axes axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(factor.labels.find(label)));
  return axes;
}

using LabelSizes = std::map<char, Dim>;

Dims sizes_of(std::string_view labels, const LabelSizes& sizes) {
  Dims dims;
  for (const char label : labels) dims.push_back(sizes.at(label));
  return dims;
}

// `factor` without the axes that broadcast, and with the diagonal in place of axes that share a label.
Factor simplified(Factor factor, const LabelSizes& sizes) {
  for (int64_t axis = std::ssize(factor.labels) - 1; axis >= 0; --axis) {
    if (factor.value.dim(axis) != 1 || sizes.at(factor.labels[axis]) == 1) continue;
    factor.value = squeeze(factor.value, axis);
    factor.labels.erase(axis, 1);
  }
  factor.value = conformed(factor.value, sizes_of(factor.labels, sizes));
  for (int64_t axis = std::ssize(factor.labels) - 1; axis >= 0; --axis) {
    const char label = factor.labels[axis];
    const auto first = static_cast<int64_t>(factor.labels.find(label));
    if (first == axis) continue;
    const Dim& size = sizes.at(label);
    const Variable square = flatten(move_axis(move_axis(factor.value, axis, -1), first, -1), -2);
    factor.value = move_axis(gather(square, arange(size) * size_value(size + 1), -1), -1, first);
    factor.labels.erase(axis, 1);
  }
  return factor;
}

Factor summed_to(const Factor& factor, std::string_view needed) {
  return {sum(factor.value, axes_of(factor, filtered(factor.labels, needed, false))),
          filtered(factor.labels, needed, true)};
}

// The product of two factors, summed over the labels that are not `needed`, as one matmul.
Factor contracted(Factor a, Factor b, const std::string& needed, const LabelSizes& sizes) {
  a = summed_to(a, needed + b.labels);
  b = summed_to(b, needed + a.labels);
  const std::string shared = filtered(a.labels, b.labels, true);
  const std::string batch = filtered(shared, needed, true);
  const std::string inner = filtered(shared, needed, false);
  const std::string rows = filtered(a.labels, shared, false);
  const std::string columns = filtered(b.labels, shared, false);
  const auto matrices = [&](const Factor& factor, const std::string& down, const std::string& across) {
    const Dims matrix = {element_count(sizes_of(down, sizes)), element_count(sizes_of(across, sizes))};
    return reshape(transpose(factor.value, axes_of(factor, batch + down + across)),
                   joined(sizes_of(batch, sizes), matrix));
  };
  const Variable left = matrices(a, rows, inner);
  const Variable right = matrices(b, inner, columns);
  const std::string labels = batch + rows + columns;
  return {reshape(inner.empty() ? left * right : matmul(left, right), sizes_of(labels, sizes)), labels};
}

// Those after the arrow, or else the axes of the ellipsis and then the letters that occur once, in order.
std::string result_labels(const std::string& equation, const LabelSizes& sizes) {
  const size_t count = std::ranges::count_if(sizes, [](const auto& entry) { return !is_letter(entry.first); });
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    std::string labels = ellipsis_labels(count);
    for (const auto& [label, size] : sizes) {
      if (is_letter(label) && std::ranges::count(equation, label) == 1) labels += label;
    }
    return labels;
  }
  std::string labels = labels_of(equation.substr(arrow + 2), count);
  for (const char label : labels) {
    if (sizes.contains(label) && std::ranges::count(labels, label) == 1) continue;
    fail("expected distinct labels of the operands after the arrow, but got \"{}\"", equation);
  }
  return labels;
}

Variables lower_einsum(Call& call) {
  std::string equation = call.string("equation");
  std::erase(equation, ' ');
  const std::string terms = equation.substr(0, equation.find("->")) + ',';
  std::vector<Factor> factors;
  LabelSizes sizes;
  for (size_t start = 0; start < terms.size(); start = terms.find(',', start) + 1) {
    const Factor& factor =
        factors.emplace_back(labelled(call.input(factors.size()), terms.substr(start, terms.find(',', start) - start)));
    for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
      Dim& size = sizes.try_emplace(factor.labels[axis], 1).first->second;
      if (size == 1) size = factor.value.dims()[axis];
    }
  }
  const std::string result = result_labels(equation, sizes);
  // What is needed after each factor: the labels of the result and of the factors that follow.
  std::vector<std::string> needed(factors.size(), result);
  for (size_t i = factors.size() - 1; i > 0; --i)
    needed[i - 1] = needed[i] + filtered(factors[i].labels, needed[i], false);
  Factor total = simplified(factors[0], sizes);
  for (size_t i = 1; i < factors.size(); ++i)
    total = contracted(total, simplified(factors[i], sizes), needed[i], sizes);
  total = summed_to(total, result);
  return {transpose(total.value, axes_of(total, result))};
}

const Family family("Linear algebra", {{"Einsum", lower_einsum, 12}});

}  // namespace
}  // namespace weft::onnx_import
