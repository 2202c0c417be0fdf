// Convolutions of random sizes, with their gradients, for each way in which the kernels cut their work.

#include "weft/graph/ops/convolution.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include "weft/graph/leaves.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/backend_check.h"
#include "weft/tests/support/dice.h"

namespace weft::test {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t after = before;
  int64_t dilation = 1;
};

struct Sizes {
  int64_t batch = 1;
  int64_t inputs = 1;  // Of a group.
  int64_t outputs = 1;
  std::vector<Axis> axes;
  int64_t groups = 1;
};

Axis any_axis(Dice& dice, int64_t least_positions, int64_t most_positions) {
  Axis axis = {0, dice(1, 4), dice(1, 3), dice(0, 4), dice(0, 4), dice(1, 3)};
  const int64_t span = (axis.window - 1) * axis.dilation + 1;
  axis.size = std::max<int64_t>(span - axis.before - axis.after, 0) + dice(least_positions, most_positions);
  return axis;
}

Sizes small_images(Dice& dice) {
  Sizes sizes = {dice(1, 9), dice(1, 20), dice(1, 20), {}, dice(1, 2)};
  for (int64_t rank = dice(1, 3); rank > 0; --rank) sizes.axes.push_back(any_axis(dice, 1, 3));
  return sizes;
}

Sizes mostly_padding(Dice& dice) {
  const auto axis = [&] {
    const int64_t dilation = dice(4, 20);
    return Axis{dice(12, 24), 3, dice(1, 2), dilation, dilation + dice(0, 5), dilation};
  };
  return {dice(1, 3), dice(0, 1) == 0 ? 5 : 200, dice(1, 3), {axis(), axis()}};
}

Sizes heavy_images(Dice& dice) {
  return {dice(1, 5), dice(100, 140), dice(130, 200), {{dice(1, 3), 3, 2, 1}, {dice(2, 4), 4, dice(1, 2), 2, 1, 1}}};
}

Sizes long_signals(Dice& dice) { return {dice(1, 2), dice(20, 30), dice(1, 2), {any_axis(dice, 5000, 7000)}}; }

Sizes tall_images(Dice& dice) {
  return {1, dice(30, 40), 1, {any_axis(dice, 400, 500), {dice(8, 10), dice(1, 2), dice(1, 2), dice(0, 1)}}};
}

Sizes heavy_weights(Dice& dice) {
  return {dice(1, 2), dice(150, 300), dice(150, 200), {{dice(3, 5), dice(3, 5), dice(1, 2), 1}}};
}

Sizes winograd(Dice& dice) {
  const Axis axis = {dice(3, 9), 3, 1, dice(0, 2), dice(0, 2)};
  return {dice(1, 3), dice(16, 40), dice(16, 70), {axis, {dice(1, 6), 3, 1, 1}}};
}

Sizes heavy_winograd(Dice& dice) { return {1, dice(240, 260), dice(130, 200), {{dice(1, 3), 3, 1, 1}, {2, 3, 1, 1}}}; }

Sizes wide_groups(Dice& dice) { return {dice(1, 3), dice(16, 20), dice(16, 70), {any_axis(dice, 2, 20)}, dice(2, 5)}; }

Sizes pointwise(Dice& dice) {
  return {dice(1, 3), dice(90, 130), dice(90, 130), {{dice(1, 7), 1, dice(1, 2)}, {dice(1, 7), 1, dice(1, 3)}}};
}

Sizes depthwise(Dice& dice) {
  const int64_t half = dice(1, 3);
  const Axis line = {dice(7, 40), 2 * half + 1, dice(1, 2), dice(0, half), dice(0, half)};
  return {dice(1, 3), 1, 1, {any_axis(dice, 1, 8), line}, dice(7, 70)};
}

OperatorCase case_of(const Sizes& sizes) {
  const auto each = [&](int64_t Axis::* member) {
    Shape values;
    for (const Axis& axis : sizes.axes) values.push_back(axis.*member);
    return values;
  };
  const ConvOptions options = {each(&Axis::stride), each(&Axis::before), each(&Axis::after), each(&Axis::dilation),
                               sizes.groups};
  Shape x = each(&Axis::size);
  Shape weight = each(&Axis::window);
  x.insert(x.begin(), {sizes.batch, sizes.groups * sizes.inputs});
  weight.insert(weight.begin(), {sizes.groups * sizes.outputs, sizes.inputs});
  return {text("{} by {}, strides {}, padding {} and {}, dilations {}", x, weight, each(&Axis::stride),
               each(&Axis::before), each(&Axis::after), each(&Axis::dilation)),
          {{x}, {weight, -1, 1}, {{weight[0]}}},
          [=](const Variables& in) { return conv(in[0], in[1], in[2], options); },
          {.dtypes = {f32}}};
}

void check(Sizes (*draw)(Dice&), uint64_t count) {
  for (uint64_t seed = 0; seed < count; ++seed) {
    Dice dice(seed);
    const OperatorCase entry = case_of(draw(dice));
    const auto threads = static_cast<int>(dice(1, 6));
    SCOPED_TRACE(text("{}, on {} threads", entry.name, threads));
    expect_sample_matches_reference(entry, {}, {.threads = threads});
  }
}

TEST(CpuRandomConvolution, SmallImages) { check(small_images, 40); }
TEST(CpuRandomConvolution, MostlyPadding) { check(mostly_padding, 12); }
TEST(CpuRandomConvolution, HeavyImages) { check(heavy_images, 4); }
TEST(CpuRandomConvolution, LongSignals) { check(long_signals, 8); }
TEST(CpuRandomConvolution, TallImages) { check(tall_images, 8); }
TEST(CpuRandomConvolution, HeavyWeights) { check(heavy_weights, 6); }
TEST(CpuRandomConvolution, HeavyWeightsOnManyPixels) {
  check([](Dice& dice) { return Sizes{3, 70, dice(130, 140), {{dice(88, 92), 16, 1, 8, 7}}}; }, 1);
}
TEST(CpuRandomConvolution, Winograd) { check(winograd, 12); }
TEST(CpuRandomConvolution, HeavyWinograd) { check(heavy_winograd, 4); }
TEST(CpuRandomConvolution, WideGroups) { check(wide_groups, 12); }
TEST(CpuRandomConvolution, Pointwise) { check(pointwise, 8); }
TEST(CpuRandomConvolution, Depthwise) { check(depthwise, 40); }

// Each position has other places inside the signal, and a list for each would take gigabytes.
TEST(CpuConvolution, AWindowAsLongAsItsSignalIsPlannedInLittleMemory) {
  constexpr int64_t length = 8000;
  const Variable x = input("x", {f32, {16, 1, length}});
  const Variable weight = constant(Tensor::full(f32, {1, 1, length}, 1));
  const auto peak_kib = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const auto before = peak_kib();
  Executor executor(Program(Function({x}, {conv(x, weight, {.padding = length - 1, .padding_after = 0})})));
  const std::vector<float> y = executor.run({Tensor::full(f32, {16, 1, length}, 1)})[0].data().to_vector<float>();
  EXPECT_LT(peak_kib() - before, 200'000);
  for (const int64_t position : {int64_t{0}, length / 2, length - 1}) EXPECT_EQ(y[7 * length + position], position + 1);
}

}  // namespace
}  // namespace weft::test
