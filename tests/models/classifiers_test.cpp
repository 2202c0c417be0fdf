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

std::vector<double> losses_of(const Optimizer& optimizer, const GradientTransform& clipping, DType dtype,
                              int64_t steps) {
  const Variable images = input("image", {dtype, {"batch", 2, 8, 8}});
  const Variable labels = input("label", {i64, {"batch"}});
  const Variable logits = cnn({.classes = classes, .channels = {3, 4}, .hidden = {8}})(images);
  const Function loss({images, labels}, {mean(cross_entropy(logits, labels))});
  int64_t number = 0;
  for (const Variable& weight : loss.trainable_parameters()) {
    weight.set_value(pattern(dtype, weight.value().shape(), number++));
  }

  Trainer trainer(loss.output(), optimizer, {.transform_gradients = clipping});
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
  GradientTransform clipping;
};

void PrintTo(const Recording& recording, std::ostream* stream) { *stream << recording.name; }

class TrainingACnn : public testing::TestWithParam<Recording> {};

TEST_P(TrainingACnn, FollowsPyTorch) {
  const auto& [name, optimizer, expected, clipping] = GetParam();
  const int64_t steps = std::ssize(expected) - 1;
  EXPECT_THAT(losses_of(optimizer, clipping, f64, steps), testing::Pointwise(testing::DoubleNear(1e-9), expected));
  EXPECT_THAT(losses_of(optimizer, clipping, f32, steps), testing::Pointwise(testing::DoubleNear(1e-4), expected));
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
    {"adamw",
     adamw(),
     {1.6390972327, 1.8502688391, 1.8042304644, 1.7689392505, 1.6438442480, 1.6861732978, 1.7936936182, 1.8795166716,
      1.6913874737, 1.6542783461, 1.5974245398}},
    {"adamw_with_options",
     adamw({.rate = 0.02, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 1e-3, .weight_decay = 0.5}),
     {1.6390972327, 1.7522189839, 1.6395770157, 1.6256881644, 1.5856611584, 1.6974973886, 1.6025744968, 1.6250098802,
      1.6071589167, 1.6131130321, 1.6476469972}},
    {"adagrad",
     adagrad(),
     {1.6390972327, 1.7995999167, 1.7159614453, 1.6846073577, 1.5830594925, 1.6601623563, 1.6770614016, 1.7481972752,
      1.6187519017, 1.6077855831, 1.5992197685}},
    {"adagrad_with_options",
     adagrad({.rate = 0.05, .rate_decay = 0.1, .initial_sum = 0.01, .epsilon = 1e-2, .weight_decay = 0.2}),
     {1.6390972327, 1.7508252153, 1.6536580120, 1.6446148853, 1.5746430128, 1.6425347991, 1.6698901492, 1.6634103696,
      1.6214500135, 1.5915812538, 1.6123563905}},
    {"rmsprop",
     rmsprop(),
     {1.6390972327, 1.6260548114, 1.8134784293, 1.6176948774, 1.6297188373, 1.6823234023, 1.6761706986, 1.6200252893,
      1.6201457672, 1.6371940587, 1.6397354647}},
    {"rmsprop_with_options",
     rmsprop({.rate = 0.005, .alpha = 0.8, .epsilon = 1e-3, .momentum = 0.5, .centered = true, .weight_decay = 0.1}),
     {1.6390972327, 1.8072263173, 1.6963190382, 1.6532280871, 1.5665877251, 1.6548364900, 1.6481960744, 1.6612635855,
      1.6182540331, 1.5943927424, 1.6188745924}},
    {"adadelta",
     adadelta(),
     {1.6390972327, 1.8383075112, 1.7758964789, 1.7301876940, 1.6146436555, 1.6714888936, 1.7412800691, 1.8081622747,
      1.6425143569, 1.6214070104, 1.5958600401}},
    {"adadelta_with_options",
     adadelta({.rate = 0.5, .rho = 0.7, .epsilon = 1e-3, .weight_decay = 0.1}),
     {1.6390972327, 1.7696663013, 1.6494089159, 1.6454674190, 1.5771092693, 1.6580115989, 1.6531625842, 1.6491652324,
      1.6139938805, 1.6048643851, 1.6205085651}},
    {"groups",
     grouped(sgd({.rate = 0.1}), {{{"1.0.weight"}, sgd({.rate = 0.5, .momentum = 0.9})}}),
     {1.6390972327, 1.8230811808, 1.7277036098, 1.7023035462, 1.5816810826, 1.6467524247, 1.6804345233, 1.7031025717,
      1.6283003696, 1.5950472362, 1.6112088386}},
    {"clipped_by_norm",
     sgd({.rate = 0.1}),
     {1.6390972327, 1.8237361663, 1.7488918224, 1.7103600072, 1.5955461731, 1.6548596474, 1.7084700181, 1.7410700188,
      1.6229724608, 1.5962389028, 1.6086209464},
     clip_by_norm(0.5)},
    {"clipped_by_value",
     sgd({.rate = 0.1}),
     {1.6390972327, 1.8347964841, 1.7682132854, 1.7249888155, 1.6081869950, 1.6665696723, 1.7206222081, 1.7817332880,
      1.6365205537, 1.6152190448, 1.5961176247},
     clip_by_value(0.05)},
};

INSTANTIATE_TEST_SUITE_P(Optimizers, TrainingACnn, testing::ValuesIn(recordings), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft
