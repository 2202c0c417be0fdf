#include "weft/graph/custom_operator.h"

#include <gtest/gtest.h>

#include "weft/graph/gradients.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/reductions.h"
#include "weft/graph/ops/scan.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/views.h"
#include "weft/runtime/executor.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

// a * b * factor and a + b. A negative factor fails in the run.
OperatorDefinition product_and_sum(std::string name) {
  return {.name = std::move(name),
          .types =
              [](const std::vector<Type>& inputs, const Attributes& /*attributes*/) {
                if (inputs.size() != 2 || inputs[0] != inputs[1]) throw Error("expected two inputs of one type");
                return inputs;
              },
          .gradient =
              [](const OperatorGradient& call) {
                const Variable scaled = call.seeds[0] * call.attributes.real("factor");
                return Variables{scaled * call.inputs[1] + call.seeds[1], scaled * call.inputs[0] + call.seeds[1]};
              },
          .kernel =
              [](const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs, const Attributes& attributes) {
                if (attributes.real("factor") < 0) throw Error("the factor is negative");
                const double* a = inputs[0].data<const double>();
                const double* b = inputs[1].data<const double>();
                for (int64_t i = 0; i < inputs[0].size(); ++i) {
                  outputs[0].data<double>()[i] = a[i] * b[i] * attributes.real("factor");
                  outputs[1].data<double>()[i] = a[i] + b[i];
                }
              },
          .is_row_wise = true};
}

// Registered before `main`, as a user's may be.
const Operator both = register_operator(product_and_sum("both"));

TEST(CustomOperator, RunsOnViewsAndIsDifferentiatedThroughAnyOutput) {
  const Variable x = input("x", {f64, {"n", "n"}});
  const Variables ys = both({x, transpose(x)}, {{"factor", 10.0}});
  const Variable other = both({x, transpose(x)}, {{"factor", 1.0}})[0];
  const Function function({x}, {ys[0], ys[1], other, gradients(sum(ys[0]), {x})[0], gradients(sum(ys[1]), {x})[0]});
  const Values results = evaluate(function, {counting(f64, {2, 2})});
  EXPECT_THAT(values_of(results[0].data()), ElementsAre(0, 20, 20, 90));
  EXPECT_THAT(values_of(results[1].data()), ElementsAre(0, 3, 3, 6));
  EXPECT_THAT(values_of(results[2].data()), ElementsAre(0, 2, 2, 9));
  EXPECT_THAT(values_of(results[3].data()), ElementsAre(0, 40, 20, 60));
  EXPECT_THAT(values_of(results[4].data()), ElementsAre(2, 2, 2, 2));
  EXPECT_EQ(evaluate(function, {Tensor::empty(f64, {0, 0})})[0].data().size(), 0);
}

TEST(CustomOperator, ServesInAScan) {
  const Variable x = input("x", sequence_of(f64));
  const ScanResult products = scan({x}, {scalar(1, f64)}, [](const Variables& inputs, const Variables& states) {
    return ScanResult{.states = {both({inputs[0], states[0]}, {{"factor", 1.0}})[0]}};
  });
  const Values results = evaluate(Function({x}, {products.states[0], gradients(sum(products.states[0]), {x})[0]}),
                                  {Value::from_tokens(Tensor::from<double>({4}, {5, 2, 3, 4}), {1, 3})});
  EXPECT_THAT(values_of(results[0].data()), ElementsAre(5, 24));
  EXPECT_THAT(values_of(results[1].data()), ElementsAre(1, 12, 8, 6));
}

TEST(CustomOperator, IsRefusedInAScanUnlessItIsRowWise) {
  OperatorDefinition definition = product_and_sum("unpromised");
  definition.is_row_wise = false;
  static const Operator unpromised = register_operator(definition);
  const StepFunction step = [](const Variables& inputs, const Variables& states) {
    return ScanResult{.states = {unpromised({inputs[0], states[0]})[0]}};
  };
  EXPECT_ERROR(scan({input("x", sequence_of(f64))}, {scalar(1, f64)}, step), "works across the rows");
}

TEST(CustomOperator, FailuresNameItAndTheLine) {
  const Variable x = scalar(1, f64);
  EXPECT_ERROR(both({x}), "custom.both (custom_operator_test.cpp:");
  EXPECT_ERROR(both({x}), "expected two inputs of one type");
  EXPECT_ERROR(both({x, x}, {{"body", std::make_shared<const Function>()}}), "expected plain attributes");
  EXPECT_ERROR(evaluate(both({x, x}, {{"factor", -1.0}})[0]), "the factor is negative");
  EXPECT_ERROR(register_operator(product_and_sum("both")), "defined twice");
  EXPECT_ERROR(register_operator({.name = "bare"}), "needs a name, a type rule and a kernel");
}

TEST(CustomOperator, LeavesParametersAloneWhenItFails) {
  const Variable count = parameter("count", Tensor::scalar(5.0));
  const Variable next = count + 1;
  Executor executor(Program(Function({}, both({next, next}, {{"factor", -1.0}})), {.updates = {{count, next}}}));
  EXPECT_ERROR(executor.run({}), "the factor is negative");
  EXPECT_EQ(count.value().item(), 5);
}

TEST(CustomOperator, IsProfiledWhateverItsAttributesAreCalled) {
  const Variable x = input("x", {f64, {2}});
  for (const char* name : {"causal", "multiply_adds"}) {
    Executor executor(Program(Function({x}, both({x, x}, {{"factor", 1.0}, {name, int64_t{1}}}))));
    executor.set_profiling(true);
    executor.run({counting(f64, {2})});
    EXPECT_EQ(executor.profile().at(0).flops, 0) << name;
  }
}

TEST(CustomOperator, AMissingOrWrongGradientIsAnErrorAndNotZero) {
  const auto with_gradient = [](const char* name, decltype(OperatorDefinition::gradient) gradient) {
    OperatorDefinition definition = product_and_sum(name);
    definition.gradient = std::move(gradient);
    return register_operator(definition);
  };
  static const Operator none = with_gradient("none", nullptr);
  static const Operator too_few = with_gradient("too_few", [](const OperatorGradient&) { return Variables{}; });
  const Variable x = input("x", {f64, {}});
  EXPECT_ERROR(gradients(none({x, x})[0], {x}), "custom.none has no gradient");
  EXPECT_ERROR(gradients(too_few({x, x})[0], {x}), "expected a gradient for each of 2 inputs, but got 0");
}

}  // namespace
}  // namespace weft::test
