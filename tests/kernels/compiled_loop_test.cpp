// Machine code against the loops that it stands for.

#include "weft/kernels/cpu/compiled_loop.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "weft/kernels/cpu/cpu_backend.h"
#include "weft/kernels/cpu/vector_loops.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/dice.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using cpu::CompiledLoop;
using cpu::LoopStep;
using Arrays = std::vector<std::vector<float>>;

const std::vector<float> awkward = {0.F,   -0.F,  1,      -1,    0.5F,     1.5F,      2.5F, -2.5F,
                                    0.37F, 3e38F, 1e-42F, -7.3F, INFINITY, -INFINITY, NAN,  8388609.F};
constexpr size_t count = 4096;  // Every three of them.

std::vector<ScalarOp> taken_ops() {
  cpu::backend();  // Which limits the instruction set.
  std::vector<ScalarOp> ops;
  for (size_t op = 0; op < scalar_op_count; ++op) {
    if (CompiledLoop::takes(static_cast<ScalarOp>(op))) ops.push_back(static_cast<ScalarOp>(op));
  }
  return ops;
}

void expect_same_as_loops(const std::vector<LoopStep>& steps, Arrays expected) {
  Arrays found = expected;
  for (const LoopStep& step : steps) {
    const auto [a, b, c] = step.operands;
    const cpu::Loop loop = step.is_multiply_add ? cpu::multiply_add_loop() : cpu::float_loop(step.op);
    loop(expected[step.target].data(), expected[a].data(), expected[b].data(), expected[c].data(), count);
  }
  std::vector<std::byte*> table;
  for (std::vector<float>& array : found) table.push_back(reinterpret_cast<std::byte*>(array.data()));
  CompiledLoop::of(steps)->run(table.data(), count);
  const auto are_same = [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
  };
  for (const LoopStep& step : steps) {
    ASSERT_TRUE(!step.is_kept || std::ranges::equal(found[step.target], expected[step.target], are_same))
        << info_of(step.op).name << " into " << step.target;
  }
}

TEST(CpuCompiledLoop, GivesEachOperationsBitsOnAwkwardValues) {
  Arrays arrays(5, std::vector<float>(count));
  for (size_t i = 0; i < count; ++i) {
    for (size_t side = 0; side < 3; ++side) arrays[side][i] = awkward[i >> (4 * side) & 15];
  }
  const std::vector<ScalarOp> ops = taken_ops();
  if (ops.empty()) GTEST_SKIP() << "nothing is compiled without AVX2";
  const LoopStep condition = {.op = ScalarOp::less, .target = 3, .operands = {0, 1, 0}};
  for (const ScalarOp op : ops) {
    LoopStep step = {.op = op, .target = 4, .operands = {0, info_of(op).arity > 1 ? 1U : 0U, 0}, .is_kept = true};
    if (op == ScalarOp::select) step.operands = {3, 1, 2};
    expect_same_as_loops({condition, step}, arrays);
  }
  expect_same_as_loops({{ScalarOp::add, true, 2, {0, 1, 2}, {}, true}}, arrays);
}

TEST(CpuCompiledLoop, CastsAsTheReferenceDoes) {
  if (taken_ops().empty()) GTEST_SKIP() << "nothing is compiled without AVX2";
  std::vector<float> values = awkward;
  for (const float limit : {127.F, 255.F, 32767.F, 2147483648.F}) {
    for (const float step : {-1.F, -0.5F, 0.F, 0.5F, 1.F, 1.5F, 2.F, 300.F}) {
      values.insert(values.end(), {limit + step, -limit - step});
    }
  }
  const Tensor floats = Tensor::from({std::ssize(values)}, values);
  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      if (!CompiledLoop::takes(ScalarOp::cast, from, to)) continue;
      Tensor source = floats.cast(from);
      Tensor target = Tensor::full(to, floats.shape(), 77);
      const std::array table = {source.mutable_bytes(), target.mutable_bytes()};
      CompiledLoop::of({{.op = ScalarOp::cast, .target = 1, .is_kept = true, .operand_dtype = from, .dtype = to}})
          ->run(table.data(), values.size());
      EXPECT_EQ(values_of(target), values_of(source.cast(to))) << text("{} to {}", from, to);
    }
  }
}

// With more values than there are registers, of either kind.
TEST(CpuCompiledLoop, GivesTheBitsOfRandomPrograms) {
  const std::vector<ScalarOp> ops = {ScalarOp::add,     ScalarOp::subtract, ScalarOp::multiply,   ScalarOp::maximum,
                                     ScalarOp::minimum, ScalarOp::negate,   ScalarOp::if_positive};
  if (taken_ops().empty()) GTEST_SKIP() << "nothing is compiled without AVX2";
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto inputs = static_cast<size_t>(dice(1, 20));
    Arrays arrays(inputs + dice(1, 120), std::vector<float>(count));
    const auto is_uniform = [&](size_t array) { return array < inputs && array % 3 == 2; };
    for (size_t input = 0; input < inputs; ++input) {
      for (float& element : arrays[input]) element = static_cast<float>(dice(-1000, 1000)) / 700;
      if (is_uniform(input)) arrays[input].assign(count, float{arrays[input][0]});
    }
    std::vector<LoopStep> steps;
    for (size_t target = inputs; target < arrays.size(); ++target) {
      LoopStep step = {.op = ops[dice(0, std::ssize(ops) - 1)], .target = target, .is_kept = dice(0, 2) == 0};
      step.is_multiply_add = step.op == ScalarOp::add && dice(0, 1) == 0;
      for (size_t side = 0; side < 3; ++side) {
        const bool is_taken = step.is_multiply_add || side < info_of(step.op).arity;
        step.operands[side] = is_taken ? dice(0, static_cast<int64_t>(target) - 1) : step.operands[0];
        step.is_uniform[side] = is_uniform(step.operands[side]);
      }
      steps.push_back(step);
    }
    steps.back().is_kept = true;
    expect_same_as_loops(steps, arrays);
  }
}

TEST(CpuCompiledLoop, IsSharedWhileInUseAndFreedAfterward) {
  if (taken_ops().empty()) GTEST_SKIP() << "nothing is compiled without AVX2";
  const auto copy_to = [](size_t target) { return CompiledLoop::of({{.target = target, .is_kept = true}}); };
  const auto used = copy_to(1);
  const std::weak_ptr<const CompiledLoop> unused = copy_to(2);
  for (size_t target = 3; target < 5000; ++target) copy_to(target);
  EXPECT_EQ(copy_to(1), used);
  EXPECT_TRUE(unused.expired());
}

}  // namespace
}  // namespace weft::test
