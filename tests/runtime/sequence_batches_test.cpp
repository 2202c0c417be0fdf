// A batch equals its sequences run apart, for each case of the operator table that takes and gives sequences.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "weft/tests/support/comparison.h"
#include "weft/tests/support/operator_graph.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using Selection = std::vector<int64_t>;

constexpr Tolerance tolerance = {.relative = 1e-12, .absolute = 1e-12};

bool is_per_sequence(const Variable& x) {
  return x.rank() > 0 && (is_sequence(x) || x.dim(0) == "batch") &&
         std::all_of(x.dims().begin() + 1, x.dims().end(), [](const Dim& dim) { return dim.known().has_value(); });
}

// The part of `value` that belongs to the selected sequences.
Value selected(const Variable& variable, const Value& value, const Selection& selection) {
  if (!is_per_sequence(variable)) return value;
  std::vector<Tensor> parts = {value.data().slice(0, 0, 0)};
  std::vector<int64_t> lengths;
  for (const int64_t index : selection) {
    parts.push_back(value.is_sequence() ? value.sequence(index) : value.data().slice(0, index, index + 1));
    lengths.push_back(parts.back().shape()[0]);
  }
  const Tensor data = Value::from_sequences(parts).data();
  return value.is_sequence() ? Value::from_tokens(data, lengths) : data;
}

// The outputs, then the gradients of a sum over the sequences.
Function with_gradients(const OperatorGraph& graph, bool is_differentiable) {
  Variable loss = scalar(0, f64);
  for (const Variable& y : graph.outputs) {
    if (y.dtype() == f64) loss = loss + sum(tanh(y));
  }
  Variables outputs = graph.outputs;
  for (const Variable& x : graph.inputs()) {
    if (is_differentiable && x.dtype() == f64) outputs.push_back(gradients(loss, {x})[0]);
  }
  return {graph.inputs(), outputs};
}

class SequenceBatch : public testing::TestWithParam<OperatorCase> {
 protected:
  // Checks each result that belongs to sequences against the whole batch's.
  Values run_part(const Selection& selection) {
    SCOPED_TRACE(testing::PrintToString(selection));
    const Values results = run(selection);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_per_sequence(function.outputs()[i])) continue;
      const Value expected = selected(function.outputs()[i], whole[i], selection);
      EXPECT_TRUE(is_close(results[i].data(), expected.data(), tolerance)) << "result " << i;
      EXPECT_TRUE(!expected.is_sequence() || results[i].lengths() == expected.lengths()) << "result " << i;
    }
    return results;
  }

  Values run(const Selection& selection) {
    Values inputs;
    for (const auto& [variable, value] : graph.feeds) inputs.push_back(selected(variable, value, selection));
    return executor.run(inputs);
  }

  Selection everything() const {
    const auto& [variable, value] = graph.feeds[0];
    Selection all(static_cast<size_t>(is_sequence(variable) ? value.sequence_count() : value.data().shape()[0]));
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  OperatorGraph graph{GetParam(), f64};
  Function function = with_gradients(graph, GetParam().expect.gradients != Gradients::none);
  Executor executor{Program(function)};
  Values whole = run(everything());
};

TEST_P(SequenceBatch, EqualsItsSequencesInAnyOrder) {
  Selection order = everything();
  std::ranges::shuffle(order, std::mt19937(1));
  run_part(order);

  std::vector<Values> parts = {run_part({})};
  for (const int64_t index : order) parts.push_back(run_part({index}));
  for (size_t i = 0; i < whole.size(); ++i) {
    if (is_per_sequence(function.outputs()[i])) continue;
    std::vector<double> total(static_cast<size_t>(whole[i].data().size()));
    for (const Values& part : parts)
      std::ranges::transform(total, values_of(part[i].data()), total.begin(), std::plus());
    EXPECT_TRUE(is_close(Tensor::from(whole[i].data().shape(), total), whole[i].data(), tolerance)) << "result " << i;
  }
}

OperatorCases cases_of_sequences() {
  OperatorCases cases = operator_cases();
  std::erase_if(cases, [](const OperatorCase& entry) {
    if (entry.inputs.empty() || (!entry.inputs[0].lengths && !entry.inputs[0].is_per_sequence)) return true;
    // Random numbers go by a token's place in the batch.
    return entry.expect.mode == Mode::training ||
           !std::ranges::all_of(OperatorGraph(entry, f64).outputs, is_per_sequence);
  });
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Table, SequenceBatch, testing::ValuesIn(cases_of_sequences()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
