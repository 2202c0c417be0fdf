// The ready models take the same steps on the GPU as on the CPU.

#include "weft/models/classifiers.h"
#include "weft/tests/cuda/fixture.h"
#include "weft/tests/support/tensors.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

constexpr int steps = 6;  // The last two replay graphs.

std::vector<double> losses_on(Device device, Layer (*make_model)(), const Optimizer& optimizer) {
  set_seed(3);
  const Variable images = input("image", {f32, {"batch", 1, 12, 12}});
  const Variable labels = input("label", {i64, {"batch"}});
  Trainer trainer(mean(cross_entropy(make_model()(images), labels)), optimizer, {.device = device});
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

}  // namespace
}  // namespace weft::test
