#include "weft/models/classifiers.h"

#include <gmock/gmock.h>

#include <ostream>

#include "weft/tests/support/errors.h"
#include "weft/training/runs/model_size.h"
#include "weft/weft.h"

namespace weft {
namespace {

Function applied(const Layer& layer, const Dims& dims) {
  const Variable x = input("x", {f32, dims});
  return {{x}, {layer(x)}};
}

TEST(Classifiers, HaveTheSizesOfTheirPyTorchCounterparts) {
  EXPECT_EQ(trainable_count(applied(mlp(), {"batch", 784})), 535'818);
  EXPECT_EQ(trainable_count(applied(cnn(), {"batch", 1, 28, 28})), 421'738);
  EXPECT_EQ(trainable_count(applied(resnet(), {"batch", 3, 32, 32})), 272'474);
}

TEST(Classifiers, TakeTheirSizesFromTheInput) {
  for (const Layer& layer : {mlp({.classes = 3}), cnn({.classes = 3}), resnet({.classes = 3, .blocks = 1})}) {
    EXPECT_EQ(applied(layer, {"batch", 9, 13}).output().type(), (Type{f32, {"batch", 3}}));
  }
  EXPECT_ERROR(applied(cnn(), {"batch", 784}), "takes images");
  EXPECT_ERROR(resnet({.channels = {}}), "at least one stage");
}

// The rest mirrors record_losses.py.

constexpr int64_t batch_size = 6;
constexpr int64_t classes = 5;

Tensor pattern(DType dtype, const Shape& shape, int64_t number, double scale = 1) {
  std::vector<double> values;
  for (int64_t i = 0; i < element_count(shape); ++i) {
    const int64_t index = i * 7919 + number * 104729;
    values.push_back(scale * (static_cast<double>(index * index % 1009) / 1009 - 0.5));
  }
  return Tensor::from(shape, values).cast(dtype);
}

Batch batch_of(DType dtype, int64_t step) {
  std::vector<int64_t> labels(batch_size);
  for (int64_t i = 0; i < batch_size; ++i) labels[i] = (i * 3 + step) % classes;
  return {{"image", pattern(dtype, {batch_size, 2, 8, 8}, 100 + step, 4)},
          {"label", Tensor::from({batch_size}, labels)}};
}

std::vector<double> losses_of(const Optimizer& optimizer, DType dtype, int64_t steps) {
  const Variable images = input("image", {dtype, {"batch", 2, 8, 8}});
  const Variable labels = input("label", {i64, {"batch"}});
  const Variable logits = cnn({.classes = classes, .channels = {3, 4}, .hidden = {8}})(images);
  const Function loss({images, labels}, {mean(cross_entropy(logits, labels))});
  int64_t number = 0;
  for (const Variable& weight : loss.trainable_parameters()) {
    weight.set_value(pattern(dtype, weight.value().shape(), number++));
  }

  Trainer trainer(loss.output(), optimizer);
  std::vector<double> losses(steps);
  for (int64_t step = 0; step < steps; ++step) losses[step] = trainer.step(batch_of(dtype, step)).item();
  const Batch last = batch_of(dtype, steps);
  losses.push_back(evaluate(loss, {last.at("image"), last.at("label")}).front().data().item());
  return losses;
}

struct Recording {
  std::string name;
  Optimizer optimizer;
  std::vector<double> losses;
};

void PrintTo(const Recording& recording, std::ostream* stream) { *stream << recording.name; }

class TrainingACnn : public testing::TestWithParam<Recording> {};

TEST_P(TrainingACnn, FollowsPyTorch) {
  const auto& [name, optimizer, expected] = GetParam();
  const int64_t steps = std::ssize(expected) - 1;
  EXPECT_THAT(losses_of(optimizer, f64, steps), testing::Pointwise(testing::DoubleNear(1e-9), expected));
  EXPECT_THAT(losses_of(optimizer, f32, steps), testing::Pointwise(testing::DoubleNear(1e-4), expected));
}

const std::vector<Recording> recordings = {
    {"adam",
     adam({.rate = 0.01}),
     {1.6390972327, 1.7995999698, 1.7096760319, 1.6707405731, 1.5725467572, 1.6534121189, 1.6185677980, 1.6739684237,
      1.6007286953, 1.6130074430, 1.6380810185}},
    {"adam_with_options",
     adam({.rate = 0.02, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 1e-3, .weight_decay = 0.1}),
     {1.6390972327, 1.7792208279, 1.6683314549, 1.6434719659, 1.5647463785, 1.6662161537, 1.6319167068, 1.6314346967,
      1.6163317719, 1.5981940946, 1.6293669833}},
    {"sgd",
     sgd({.rate = 0.1}),
     {1.6390972327, 1.8207210635, 1.7222913910, 1.6899675035, 1.5812979314, 1.6493809250, 1.6839110354, 1.7174531533,
      1.6123598662, 1.5936616796, 1.6110971065}},
    {"momentum",
     sgd({.rate = 0.05, .momentum = 0.9}),
     {1.6390972327, 1.8379539441, 1.7482995067, 1.6901581853, 1.5749179587, 1.6463287707, 1.6467660618, 1.6332500503,
      1.6009561896, 1.5994430701, 1.6681352137}},
    {"nesterov",
     sgd({.rate = 0.05, .momentum = 0.9, .nesterov = true, .weight_decay = 0.1}),
     {1.6390972327, 1.8162801190, 1.7077649449, 1.6664187229, 1.5744127365, 1.6442525671, 1.6507064061, 1.6175052768,
      1.6112857554, 1.6011092073, 1.6433400768}},
};

INSTANTIATE_TEST_SUITE_P(Optimizers, TrainingACnn, testing::ValuesIn(recordings), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft
