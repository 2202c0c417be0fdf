// Dimensions, variables and functions.

#include "weft/tests/graph/graphs.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

// y = x * weight, summed with the count of rows.
struct Model {
  Variable x = input("x", {f64, {"batch"}});
  Variable weight = parameter("weight", Tensor::scalar(2.0));
  Variable hidden = named(x * weight, "hidden");
  Function function = Function({x}, {hidden + size_value("batch", f64)});
};

TEST(Dim, IsAPolynomial) {
  const Dim n = "n";
  const Dim m = "m";
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m, m * n);
  EXPECT_NE(n, m);
  EXPECT_EQ((n + 3 - n).known(), 3);
  EXPECT_FALSE(n.known());
  EXPECT_EQ(to_string(2 * n * m - 1), "2*m*n - 1");
  EXPECT_ERROR(n.value(), "fixed size");
}

TEST(Dim, DividesRoundingDown) {
  const Dim n = "n";
  EXPECT_EQ(Dim(-3) / 2, -2);
  EXPECT_EQ((4 * n + 3) / 2, 2 * n + 1);
  EXPECT_EQ(6 * n * n / (2 * n), 3 * n);
  EXPECT_NE(n / 2 * 2, n);
  EXPECT_EQ(max_of(n, n + 1), n + 1);
  EXPECT_EQ(min_of(n, 3), min_of(3, n));
  EXPECT_ERROR(n / 0, "divided by zero");
  EXPECT_ERROR(Dim(int64_t{1} << 62) * 2, "overflows");
}

TEST(Variable, OnlyParametersAndConstantsHaveValues) {
  const Model model;
  EXPECT_EQ(model.weight.value().item(), 2);
  EXPECT_TRUE(model.weight.value().is_read_only());
  EXPECT_ERROR(model.x.value(), "has no value");
  EXPECT_ERROR(model.hidden.value(), "has no value");
  EXPECT_ERROR(placeholder("p", {}).value(), "has no value");
  EXPECT_ERROR(Variable().value(), "refers to nothing");
  EXPECT_ERROR(scalar(1).set_value(Tensor::scalar(2.0F)), "only Parameters");
  EXPECT_ERROR(model.weight.set_value(Tensor::scalar(2.0F)), "float64[]");
  EXPECT_THROW(parameter("w", {f32, {Dim::open()}}, init::zeros()).value(), Error);
}

TEST(Variable, IsInitializedOnceOnFirstUse) {
  int runs = 0;
  const Variable weight = parameter("w", {f32, {Dim::open()}}, init::custom([&](const Tensor& target, uint64_t) {
                                      ++runs;
                                      target.copy_from(Tensor::full(f32, target.shape(), 5));
                                    }));
  const Variable y = weight + full({f32, {2}}, 1);
  EXPECT_EQ(runs, 0);
  EXPECT_THAT(computed(y), is_near({6, 6}));
  EXPECT_THAT(values_of(weight.value()), is_near({5, 5}));
  EXPECT_EQ(runs, 1);
}

TEST(Variable, HasNumbersThatDoNotDependOnTheOrderOfUse) {
  auto make = [] {
    set_seed(7);
    return Variables{parameter("a", {f32, {4}}, init::normal()), parameter("b", {f32, {4}}, init::normal())};
  };
  const Variables first = make();
  const Variables second = make();
  const Numbers a = values_of(first[0].value());
  const Numbers b = values_of(first[1].value());
  EXPECT_EQ(values_of(second[1].value()), b);
  EXPECT_EQ(values_of(second[0].value()), a);
  EXPECT_NE(a, b);
}

TEST(Function, ComposesWithSharedParametersAndNewSizes) {
  const Model model;
  const Variable y = model.function(model.function(numbers({3}, {1, 2, 3})));
  EXPECT_EQ(type_of(y), "float64[3]");
  EXPECT_THAT(computed(y), is_near({13, 17, 21}));
  EXPECT_THAT(Function({}, {y}).parameters(), ElementsAre(model.weight));
  EXPECT_ERROR(model.function(floats({3})), "Function " + here());
  EXPECT_ERROR(model.function(Variables{}), "expected 1 arguments");
}

TEST(Function, TakesAFormulaBeforeTheInputThatBindsIt) {
  const Dim n = "n";
  const Variable edges = input("edges", {f64, {n + 1}});
  const Variable heights = input("heights", {f64, {n}});
  const Function areas({edges, heights}, {(slice(edges, 0, 1, n + 1) - slice(edges, 0, 0, n)) * heights});
  const Variable three = numbers({3}, {1, 4, 9});
  EXPECT_THAT(computed(areas({three, numbers({2}, {10, 20})})[0]), is_near({30, 100}));
  EXPECT_ERROR(areas({three, three}), "expected float64[4] in its place, got float64[3]");
}

TEST(Function, CarriesCustomGradientsToNewSizes) {
  const Variable x = input("x", {f64, {"batch"}});
  const Function function(
      {x}, {custom_gradient(x, {x}, [](auto&, auto&, auto& dy) { return Variables{dy * size_value("batch", f64)}; })});
  const Variable argument = numbers({2}, {5, 6});
  EXPECT_THAT(computed(gradients(sum(function(argument)), {argument})[0]), is_near({2, 2}));
}

TEST(Function, ChecksItsInputs) {
  const Model model;
  EXPECT_ERROR(Function({}, {model.hidden}), "not among its inputs");
  EXPECT_ERROR(Function({model.x, model.x}, {model.hidden}), "twice");
  EXPECT_ERROR(Function({model.weight}, {model.weight}), "Inputs or Placeholders");
}

TEST(Function, ClonesInThreeWays) {
  const Model model;
  const Function shared = model.function.clone(Cloning::share);
  const Function copied = model.function.clone(Cloning::copy);
  const Function frozen = model.function.clone(Cloning::freeze);
  model.weight.set_value(Tensor::scalar(5.0));
  const Variable one = numbers({1}, {1});
  EXPECT_THAT(computed(concat({shared(one), copied(one), frozen(one)})), is_near({6, 3, 3}));
  EXPECT_THAT(shared.parameters(), ElementsAre(model.weight));
  EXPECT_TRUE(copied.find("weight").is_trainable());
  EXPECT_EQ(frozen.find("weight").kind(), Variable::Kind::constant);
}

TEST(Function, ClonesLazyParametersAndFreezesStatistics) {
  const Function function({}, {sequential({dense(2), batch_norm()})(numbers({2, 1}, {1, 2}))});
  const Function copied = function.clone(Cloning::copy);
  const Function frozen = function.clone(Cloning::freeze);
  EXPECT_EQ(computed(copied.output()), computed(function.output()));
  EXPECT_EQ(computed(frozen.output(), Mode::training), computed(function.output()));
  EXPECT_TRUE(frozen.parameters().empty());
}

TEST(Function, ReplacesPlaceholdersAndOtherVariables) {
  const Model model;
  const Variable hole = placeholder("hole", {f64, {"batch"}});
  const Function open({model.x}, {model.hidden * hole});
  EXPECT_THAT(open.placeholders(), ElementsAre(hole));

  const Variable z = input("z", {f64, {"batch"}});
  const Function closed = open.replace({{hole, z}});
  EXPECT_THAT(closed.inputs(), ElementsAre(model.x, z));
  EXPECT_THAT(computed(closed({numbers({1}, {3}), numbers({1}, {10})})[0]), is_near({60}));
  EXPECT_THAT(model.function.replace({{model.hidden, z}}).inputs(), ElementsAre(z));
  EXPECT_ERROR(open.replace({{hole, floats({2})}}), "replace " + here());
}

TEST(Function, FindsByName) {
  const Model model;
  EXPECT_EQ(model.function.find("hidden"), model.hidden);
  EXPECT_EQ(model.function.find("x"), model.x);
  EXPECT_ERROR(model.function.find("absent"), "\"absent\"");
  const Function twice({model.x}, {named(model.hidden, "hidden")});
  EXPECT_EQ(twice.find_all("hidden").size(), 2U);
  EXPECT_ERROR(twice.find("hidden"), "found 2");
}

}  // namespace
}  // namespace weft::test
