#include "weft/tests/support/backend_check.h"

#include <algorithm>
#include <cmath>

#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/comparison.h"
#include "weft/tests/support/operator_graph.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using Tensors = std::vector<Tensor>;
using Placement = Tensor (*)(const Tensor& tensor, Device device);

// In units of the dtype's epsilon. The halves round only when they are stored, so they need fewer.
constexpr double function_roundings = 4;
constexpr double formula_roundings = 32;
constexpr double half_formula_roundings = 3;

Tensor as_given(const Tensor& tensor, Device /*device*/) { return tensor; }

// Few enough that most rows and windows stay finite.
Tensor with_non_finite(const Tensor& tensor, uint64_t seed) {
  if (!is_floating(tensor.dtype()) || tensor.size() == 0) return tensor;
  const Tensor wide = tensor.cast(f64);
  for (const double value : {HUGE_VAL, -HUGE_VAL, std::nan("")}) {
    seed = derive_seed(seed, 0);
    wide.data<double>()[seed % static_cast<uint64_t>(wide.size())] = value;
  }
  return wide.cast(tensor.dtype());
}

// One compiled graph, and the runs that check it.
class Comparison {
 public:
  Comparison(const OperatorGraph& graph, const Variables& gradients, const Expectations& expect, CompileOptions compile,
             const ExecutorOptions& execute)
      : graph_(graph),
        expect_(expect),
        execute_(execute),
        program_(compiled(graph, gradients, expect.mode, std::move(compile))),
        executor_(program_, execute) {}

  void check(std::initializer_list<std::pair<const char*, Placement>> placements) {
    const Tensors expected = reference_results(graph_.feeds);
    for (const auto& [name, place] : placements) {
      SCOPED_TRACE(name);
      compare(graph_.feeds, place, expected);
    }
  }

  // A weight that is not finite makes NaN or nothing of padding, as the algorithm has it; so unless the case is exact,
  // only the first input is touched.
  void check_non_finite() {
    SCOPED_TRACE("NaN and infinity");
    reference::Feeds feeds = graph_.feeds;
    const size_t count = expect_.non_finite == NonFinite::exact ? feeds.size() : 1;
    for (size_t i = 0; i < count; ++i) {
      Value& value = feeds[i].second;
      value = with_data(value, with_non_finite(value.data(), i));
    }
    compare(feeds, as_given, reference_results(feeds));
  }

 private:
  static Program compiled(const OperatorGraph& graph, const Variables& gradients, Mode mode, CompileOptions options) {
    Variables outputs = graph.outputs;
    outputs.insert(outputs.end(), gradients.begin(), gradients.end());
    options.mode = mode;
    return Program(Function(graph.inputs(), outputs), options);
  }

  Tensors reference_results(const reference::Feeds& feeds) const {
    return reference::evaluate(program_.function().outputs(), feeds, expect_.mode, execute_.seed);
  }

  void compare(const reference::Feeds& feeds, Placement place, const Tensors& expected) {
    Values inputs;
    for (const auto& [variable, value] : feeds) {
      inputs.push_back(with_data(value, place(value.data(), program_.device()).alias(true)));
    }
    // The reference draws the random numbers of an executor's first run.
    if (expect_.mode == Mode::training) executor_ = Executor(program_, execute_);
    const Values results = executor_.run(inputs);
    ASSERT_EQ(results.size(), expected.size());
    const size_t value_count = graph_.outputs.size();
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(is_close(results[i].data(), expected[i], tolerance_of(expected, i)))
          << (i < value_count ? text("output {}", i) : text("gradient {}", i - value_count));
    }
    for (size_t i = 0; i < feeds.size(); ++i) {
      EXPECT_TRUE(is_close(inputs[i].data(), feeds[i].second.data())) << "the run changed input " << i;
    }
  }

  // The error of a formula follows its terms, not its result, in which they may cancel. Where a result is smaller than
  // the case's largest tensor, each element sums that many more terms of about 1, and their errors add as a random
  // walk.
  Tolerance tolerance_of(const Tensors& expected, size_t index) const {
    const Tensor& result = expected[index];
    const double epsilon = epsilon_of(result.dtype());
    const bool nan_matches_infinity = expect_.non_finite != NonFinite::exact;
    const bool is_half = size_of(result.dtype()) == 2;
    if (expect_.is_one_rounding && index < graph_.outputs.size()) {
      return {(is_half ? 1 : function_roundings) * epsilon, 0, nan_matches_infinity};
    }
    int64_t largest = 1;
    for (const auto& feed : graph_.feeds) largest = std::max(largest, feed.second.data().size());
    const double terms = static_cast<double>(largest) / static_cast<double>(std::max<int64_t>(result.size(), 1));
    const double relative = (is_half ? half_formula_roundings : formula_roundings) * epsilon;
    return {relative, relative * typical_magnitude(result) + 2 * epsilon * std::sqrt(std::max(terms, 1.0)),
            nan_matches_infinity};
  }

  const OperatorGraph& graph_;
  const Expectations& expect_;
  ExecutorOptions execute_;
  Program program_;
  Executor executor_;
};

void check_dtype(const OperatorCase& operator_case, DType dtype, const CompileOptions& compile,
                 const ExecutorOptions& execute) {
  const Expectations& expect = operator_case.expect;
  const bool has_non_finite = is_floating(dtype) && expect.non_finite != NonFinite::unspecified;
  OperatorGraph graph(operator_case, dtype);
  Comparison values(graph, {}, expect, compile, execute);
  values.check({{"dense", as_given}, {"misaligned", misaligned}, {"strided", scattered}});
  if (has_non_finite) values.check_non_finite();

  if (operator_case.inputs.size() > 1) {
    const OperatorGraph frozen(operator_case, dtype, true);
    Comparison(frozen, {}, expect, compile, execute).check({{"constant operands", as_given}});
  }

  if (expect.gradients == Gradients::none) return;
  const Variables gradients = graph.differentiate(graph.outputs);
  if (gradients.empty()) return;
  SCOPED_TRACE("with gradients");
  Comparison both(graph, gradients, expect, compile, execute);
  both.check({{"misaligned", misaligned}});
  if (has_non_finite && expect.non_finite == NonFinite::exact) both.check_non_finite();
}

}  // namespace

void expect_matches_reference(const OperatorCase& operator_case, const CompileOptions& compile,
                              const ExecutorOptions& execute) {
  for (const DType dtype : operator_case.expect.dtypes) {
    SCOPED_TRACE(text("{} in {}", operator_case.name, dtype));
    EXPECT_NO_THROW(check_dtype(operator_case, dtype, compile, execute));
  }
}

void expect_sample_matches_reference(const OperatorCase& operator_case, const CompileOptions& compile,
                                     const ExecutorOptions& execute) {
  const Expectations& expect = operator_case.expect;
  OperatorGraph graph(operator_case, expect.dtypes[0]);
  const Variables gradients = expect.gradients == Gradients::none ? Variables() : graph.differentiate(graph.outputs);
  Comparison(graph, gradients, expect, compile, execute).check({{"dense", as_given}});
}

}  // namespace weft::test
