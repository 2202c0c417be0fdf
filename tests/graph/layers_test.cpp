#include <algorithm>

#include "weft/graph/passes/specialize.h"
#include "weft/tests/graph/graphs.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

Variables parameters_of(const Layer& layer, const Type& type) {
  const Variable x = input("x", type);
  return Function({x}, {layer(x)}).parameters();
}

// The values that a training run of `y` leaves in its state.
Numbers state_after_training(const Variable& y) {
  Variables next;
  for (const Update& update : specialize({.outputs = {y}}, Mode::training).updates) next.push_back(update.next);
  return computed(concat(next));
}

TEST(Layers, ComeFromOperatorsAndLambdas) {
  const Layer layer = sequential({relu, [](const Variable& x) { return x * 2; }, {}, softmax, log});
  EXPECT_THAT(computed(layer(numbers({2}, {-1, 0}))), is_near({std::log(0.5), std::log(0.5)}));
}

TEST(Layers, NameTheirParametersByPosition) {
  const Layer block = residual(sequential({conv(4, 3, {.padding = 1, .bias = false}), batch_norm()}), conv(4, 1));
  const Layer model = sequential({block, max_pool(2), flatten(), named("head", dense(3))});
  const Variable x = floats({"batch", 2, 6, 6});
  const Function function({x}, {model(x)});
  EXPECT_THAT(
      names_of(function.parameters()),
      ElementsAre("0.body.0.weight", "0.body.1.weight", "0.body.1.bias", "0.body.1.running_mean",
                  "0.body.1.running_var", "0.shortcut.weight", "0.shortcut.bias", "3.head.weight", "3.head.bias"));
  EXPECT_EQ(function.trainable_parameters().size(), 7U);
  EXPECT_EQ(type_of(function.find("3.head.weight")), "float32[36, 3]");
  EXPECT_EQ(function.find("3.head"), function.output());
}

TEST(Layers, ShareParametersAmongApplicationsAndCopies) {
  const Layer layer = dense(3);
  const Layer twice = sequential({layer, layer});
  const Variables parameters = parameters_of(twice, {f64, {"batch", 3}});
  ASSERT_EQ(parameters.size(), 2U);
  EXPECT_EQ(type_of(parameters[0]), "float64[3, 3]");
  EXPECT_EQ(parameters_of(layer, {f64, {5, 2, 3}}), parameters);
  EXPECT_ERROR(layer(numbers({2}, {1, 2})), "dense " + here() + ": expected equal inner sizes");
}

TEST(Layers, TakeTheirSeedsWhenMade) {
  auto weights = [](bool swap) {
    set_seed(3);
    const std::vector<Layer> layers = {dense(2), dense(2)};
    std::vector<Numbers> values(2);
    for (const bool second : {swap, !swap}) {
      values[second ? 1 : 0] = values_of(parameters_of(layers[second ? 1 : 0], {f32, {2}})[0].value());
    }
    return values;
  };
  EXPECT_EQ(weights(false), weights(true));
  EXPECT_NE(weights(false)[0], weights(false)[1]);
}

TEST(Layers, StartFromPyTorchsDistributions) {
  set_seed(0);
  auto extent = [](const Layer& layer, const Dims& dims) {
    return computed(max(abs(parameters_of(layer, {f32, dims})[0])));
  };
  EXPECT_THAT(extent(dense(50), {100}), is_near({0.1}, 1e-3));
  EXPECT_THAT(extent(conv(50, 5, {.groups = 2}), {1, 8, 5, 5}), is_near({0.1}, 1e-3));
  EXPECT_THAT(extent(conv_transpose(4, 5), {1, 50, 5, 5}), is_near({0.1}, 1e-3));
  EXPECT_THAT(extent(dense(2, {.weight_initializer = init::constant(7)}), {2}), is_near({7}));
  EXPECT_THAT(computed(variance(parameters_of(embedding(100, 100), {i64, {}})[0], {0, 1})), is_near({1}, 0.05));
}

TEST(Layers, ErrorsNameTheLayerAndLeaveItUsable) {
  const Layer model = sequential({relu, named("stem", conv(4, 5))});
  EXPECT_ERROR(model(floats({1, 2, 3})), "conv " + here());
  EXPECT_ERROR(model(floats({1, 2, 3})), "in layer \"1.stem\"");
  EXPECT_EQ(type_of(model(floats({1, 7, 5}))), "float32[1, 4, 1]");
  EXPECT_THAT(names_of(parameters_of(dense(1), {f32, {1}})), ElementsAre("weight", "bias"));
  EXPECT_ERROR(dense(3)(floats({2, "width"})), "fixed size");
  EXPECT_ERROR(dense(0)(floats({2})), "width to be 1 or more");
  EXPECT_ERROR(residual(dense(1))(floats({2, 3})), "residual " + here());
}

TEST(Layers, ErrorsInAUsersLayerPointIntoIt) {
  const auto [broken, place] = std::pair(Layer([](const Variable& x) { return x + floats({7}); }), here());
  EXPECT_ERROR(sequential({broken})(floats({2})), "add " + place);
}

TEST(BatchNorm, UsesTheBatchInTrainingAndRunningStatisticsInEvaluation) {
  const Variable y = batch_norm({.epsilon = 0})(numbers({2, 2, 1}, {1, 10, 3, 30}));
  EXPECT_THAT(computed(y, Mode::training), is_near({-1, -1, 1, 1}));
  EXPECT_THAT(state_after_training(y), is_near({0.2, 2, 0.9 + 0.2, 0.9 + 20}));

  const Function function({}, {y});
  function.find("running_mean").set_value(Tensor::from<double>({2}, {1, 10}));
  function.find("running_var").set_value(Tensor::from<double>({2}, {4, 25}));
  EXPECT_THAT(computed(y), is_near({0, 0, 1, 4}));
  const Variables read_in_training = Function({}, specialize({.outputs = {y}}, Mode::training).outputs).parameters();
  EXPECT_THAT(names_of(read_in_training), ElementsAre("weight", "bias"));
}

TEST(BatchNorm, KeepsStatisticsThatABatchIsTooSmallFor) {
  EXPECT_THAT(state_after_training(batch_norm()(numbers({1, 1}, {5}))), is_near({0.5, 1}));
  EXPECT_THAT(state_after_training(batch_norm()(numbers({0, 1}, {}))), is_near({0, 1}));
}

TEST(Dropout, DropsOnlyInTrainingAndAnewForEachApplication) {
  set_seed(0);
  const Layer layer = dropout(0.75);
  const Variable x = full({f32, {4000}}, 1);
  const Variable y = layer(x);
  EXPECT_EQ(computed(y), computed(x));
  const Numbers kept = computed(y, Mode::training);
  EXPECT_EQ(std::ranges::count(kept, 0) + std::ranges::count(kept, 4), 4000);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(kept, 0)), 3000, 100);
  EXPECT_EQ(computed(gradients(sum(y), {x})[0], Mode::training), kept);
  EXPECT_NE(computed(layer(x), Mode::training), kept);
}

}  // namespace
}  // namespace weft::test
