// The ready models take the same steps on the GPU as on the CPU.

#include <cmath>

#include "weft/models/classifiers.h"
#include "weft/tests/cuda/fixture.h"
#include "weft/tests/support/errors.h"
#include "weft/tests/support/files.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"
#include "weft/weft_c.h"

namespace weft::test {
namespace {

constexpr int steps = 6;  // The last two replay graphs.

std::vector<double> losses_on(Device device, Layer (*make_model)(), const Optimizer& optimizer, DType precision = f32) {
  set_seed(3);
  const Variable images = input("image", {f32, {"batch", 1, 12, 12}});
  const Variable labels = input("label", {i64, {"batch"}});
  Trainer trainer(mean(cross_entropy(make_model()(images), labels)), optimizer,
                  {.device = device, .precision = precision});
  std::vector<Tensor> pending(steps);
  for (int step = 0; step < steps; ++step) {
    pending[step] = trainer.step({{"image", random_tensor(f32, {8, 1, 12, 12}, -1, 1, step % 2)},
                                  {"label", random_tensor(i64, {8}, 0, 10, step % 2)}});
  }
  std::vector<double> losses(steps);
  std::ranges::transform(pending, losses.begin(), &Tensor::item);
  return losses;
}

void expect_trains_like_the_cpu(Layer (*make_model)(), const Optimizer& optimizer) {
  const std::vector<double> expected = losses_on(Device::cpu(), make_model, optimizer);
  EXPECT_LT(expected[steps - 2], 0.95 * expected[0]) << "the steps are too small to show an error";
  const std::vector<double> actual = losses_on(gpu, make_model, optimizer);
  for (int step = 0; step < steps; ++step) EXPECT_NEAR(actual[step], expected[step], 1e-4) << "step " << step;
}

using GpuTraining = OnGpu;

TEST_F(GpuTraining, MlpWithDropout) {
  expect_trains_like_the_cpu([] { return mlp({.hidden = {64, 32}, .dropout = 0.2}); }, adam({.rate = 3e-3}));
}

TEST_F(GpuTraining, Cnn) {
  expect_trains_like_the_cpu([] { return cnn(); }, adam());
}

TEST_F(GpuTraining, Resnet) {
  expect_trains_like_the_cpu([] { return resnet({.channels = {8, 16}, .blocks = 2}); },
                             sgd({.rate = 0.03, .momentum = 0.9}));
}

TEST_F(GpuTraining, MixedPrecisionFollowsFloat32) {
  const auto make_model = [] { return cnn({.channels = {8}, .hidden = {16}}); };
  const std::vector<double> expected = losses_on(Device::cpu(), make_model, sgd({.rate = 0.05}));
  for (const auto& [precision, rounding] : {std::pair(bf16, 0x1p-8), std::pair(f16, 0x1p-11)}) {
    const std::vector<double> actual = losses_on(gpu, make_model, sgd({.rate = 0.05}), precision);
    for (int step = 0; step < steps; ++step) EXPECT_NEAR(actual[step], expected[step], rounding * expected[0]) << step;
  }
}

TEST_F(GpuTraining, Float16SkipsStepsUntilTheGradientFits) {
  const Variable weight = parameter("weight", Tensor::from({1, 1}, std::vector{1.F}));
  Trainer trainer(sum(matmul(input("x", {f32, {"batch", 1}}), weight)), sgd({.rate = 1}),
                  {.device = gpu, .precision = f16});
  const Batch batch = {{"x", Tensor::from({1, 1}, std::vector{3.F})}};
  // The greatest float16 is 65504, which 3 times the scale exceeds until that is 16384.
  for (const double expected : {1, 1, -2, -5}) {
    trainer.step(batch);
    EXPECT_EQ(values_of(weight.value())[0], expected);
  }
  EXPECT_EQ(trainer.loss_scale(), 16384);
  EXPECT_EQ(trainer.scores().loss, (3 + 3 + 3 - 6) / 4.0);
}

// With a rate of 1, each update takes 1 / weight from the weight, whatever the batch. A negative x makes the loss NaN.
struct Logarithm {
  static Batch batch(double value) { return {{"x", Tensor::full(f64, {1}, value)}}; }

  Variable x = input("x", {f64, {"batch"}});
  Variable weight = parameter("weight", Tensor::scalar(2.0));
  Variable loss = mean(log(weight * x));
};

TEST_F(GpuTraining, ALossThatIsNotFiniteStopsAllUpdatesAndItsBatchNamesTheNode) {
  for (const int64_t accumulate : {1, 2}) {
    const TemporaryFolder folder;
    const Logarithm model;
    Trainer trainer(model.loss, sgd({.rate = 1}), {.device = gpu, .accumulate = accumulate});
    for (int64_t step = 0; step < accumulate; ++step) trainer.step(Logarithm::batch(1));
    trainer.save_state(folder / "good.weft");
    for (const double x : {-1, 1, 1, 1}) EXPECT_TRUE(std::isnan(trainer.step(Logarithm::batch(x)).item()));
    EXPECT_EQ(model.weight.value().item(), 1.5);

    const std::string at_step = "at step " + std::to_string(accumulate + 1);
    EXPECT_ERROR(trainer.save_state(folder / "bad.weft"), "the loss was not finite " + at_step);
    EXPECT_ERROR(trainer.step(Logarithm::batch(-1)),
                 at_step + ": the first node to give NaN is log (training_test.cpp:");
    EXPECT_ERROR(trainer.step(Logarithm::batch(1)), at_step + ", but a second run of this batch names no node");

    trainer.load_state(folder / "good.weft");
    for (int64_t step = 0; step < accumulate; ++step) trainer.step(Logarithm::batch(1));
    EXPECT_DOUBLE_EQ(model.weight.value().item(), 1.5 - 1 / 1.5);
    EXPECT_EQ(trainer.scores().samples, 2 * accumulate);
  }
}

TEST_F(GpuTraining, FitNamesTheNodeOfAnEarlierStepAndKeepsTheLastGoodCheckpoint) {
  for (const int64_t every_steps : {3, 4}) {  // The step comes to light at a checkpoint, or at the epoch's end.
    const TemporaryFolder folder;
    const Logarithm model;
    Trainer trainer(model.loss, sgd({.rate = 0.01}), {.device = gpu});
    Reader reader =
        array_reader({{"x", Tensor::from<double>({7}, {1, 1, 1, 1, -1, 0, 1})}}, {.batch_size = 1, .shuffle = false});
    EXPECT_ERROR(fit({Function({model.x}, {model.loss}), {}}, trainer, reader,
                     {.folder = folder.path(), .checkpoints = {.every_steps = every_steps}}),
                 "the loss became NaN at step 5: the first node to give NaN is log (training_test.cpp:");
    const std::vector<std::filesystem::path> saved(std::filesystem::directory_iterator(folder / "checkpoints"), {});
    ASSERT_EQ(saved.size(), 1U);
    trainer.load_state(saved.front());
    EXPECT_EQ(trainer.step_count(), every_steps);
  }
}

TEST_F(GpuTraining, ALossThatIsNotFiniteFailsAStepOfTheCApi) {
  const TemporaryFolder folder;
  const Logarithm logarithm;
  save(Function({logarithm.x}, {named(logarithm.loss, "loss")}), folder / "model.weft");
  const char* setting = "loss_output=loss";
  const double x = -1;
  const int64_t count = 1;
  const WeftArray array = {.dtype = WEFT_FLOAT64, .rank = 1, .shape = &count, .data = &x};
  WeftModel* model = nullptr;
  WeftSession* session = nullptr;
  EXPECT_EQ(weft_model_load((folder / "model.weft").c_str(), &model), WEFT_OK);
  EXPECT_EQ(weft_session_create(model, "cuda", 1, &session), WEFT_OK);
  EXPECT_EQ(weft_session_prepare_training(session, &setting, 1), WEFT_OK);
  EXPECT_EQ(weft_session_bind(session, "x", &array), WEFT_OK);
  EXPECT_EQ(weft_session_train_step(session, nullptr), WEFT_FAILED);
  EXPECT_THAT(weft_last_error(), testing::HasSubstr("NaN at step 1: the first node to give NaN is log"));
  weft_session_free(session);
  weft_model_free(model);
}

TEST_F(OnDouble, TrainingStepsDoNotWait) {
  const Logarithm model;
  Trainer trainer(model.loss, sgd({.rate = 0.01}), {.device = gpu});
  const Batch batch = {{"x", Tensor::full(f64, {1}, 1, gpu)}};
  for (int step = 0; step < 3; ++step) trainer.step(batch);
  const int64_t waits = double_counters()->host_waits;
  for (int step = 0; step < steps; ++step) trainer.step(batch);
  EXPECT_EQ(double_counters()->host_waits, waits);
}

TEST_F(GpuTraining, ABadIndexInAnEpochsLastStepsLeavesNoCheckpoint) {
  const TemporaryFolder folder;
  const Variable rows = input("rows", {i64, {"batch"}});
  const Variable loss = mean(gather(parameter("table", Tensor::full(f64, {3}, 1)), rows));
  Trainer trainer(loss, sgd(), {.device = gpu});
  Reader reader = array_reader({{"rows", Tensor::from<int64_t>({3}, {0, 3, 1})}}, {.batch_size = 1});
  EXPECT_ERROR(fit({Function({rows}, {loss}), {}}, trainer, reader, {.folder = folder.path()}), "index 3 is outside");
  EXPECT_FALSE(exists(folder / "checkpoints"));
}

}  // namespace
}  // namespace weft::test
