// Threads that help each other.

#include "weft/kernels/cpu/jobs.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>

#include "weft/graph/leaves.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/views.h"
#include "weft/runtime/executor.h"
#include "weft/tensor/text.h"
#include "weft/tests/support/dice.h"
#include "weft/tests/support/tensors.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

// On one thread the first part ends before the others begin.
std::vector<int64_t> jobs_of_the_first_part(int parts, int64_t count, int64_t spared) {
  const cpu::ThreadBudget alone(1);
  std::vector<int64_t> jobs;
  cpu::share_even_jobs(parts, count, spared, [&](cpu::JobQueue& queue) {
    while (queue.advance()) {
      if (queue.part() == 0) jobs.push_back(queue.job());
    }
  });
  return jobs;
}

TEST(Jobs, AreHelpedWithFromTheirEnd) {
  EXPECT_THAT(jobs_of_the_first_part(3, 7, 0), ElementsAre(0, 1, 3, 2, 6, 5, 4));
  EXPECT_THAT(jobs_of_the_first_part(2, 4, 2), ElementsAre(0, 1));
}

TEST(Jobs, AreEachDoneOnce) {
  Dice dice(1);
  const cpu::ThreadBudget budget(5);
  for (int round = 0; round < 100; ++round) {
    std::vector<std::atomic<int>> times(dice(0, 3000));
    cpu::share_even_jobs(static_cast<int>(dice(1, 9)), std::ssize(times), dice(0, 3), [&](cpu::JobQueue& queue) {
      while (queue.advance()) ++times[queue.job()];
    });
    ASSERT_TRUE(std::ranges::all_of(times, [](const auto& count) { return count == 1; }));
  }
}

// `matrix` is [rows, weights.size()].
std::vector<double> weighted_rows(const float* matrix, int64_t rows, const std::vector<double>& weights) {
  std::vector<double> sums(rows);
  for (double& sum : sums) {
    for (const double weight : weights) sum += weight * *matrix++;
  }
  return sums;
}

// With more threads than cores, some are always late. Small whole numbers make every sum exact, so (A B) r = A (B r).
TEST(CpuMatmul, IsExactAndRepeatsWhoeverDoesItsJobs) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    const int64_t matrices = seed % 3 == 0 ? dice(2, 3) : 1;
    const int64_t rows = seed % 5 == 0 ? dice(1100, 1300) : dice(1, 300);
    const int64_t depth = seed % 5 == 1 ? dice(1025, 2100) : dice(1, 300);
    const int64_t columns = seed % 5 == 2 ? dice(1, 40) : dice(41, 700);
    const bool transposes_a = dice(0, 1) == 0;
    const bool is_b_stored = matrices == 1 && dice(0, 1) == 0;
    const auto threads = static_cast<int>(dice(2, 9));
    SCOPED_TRACE(text("seed {}: {} x {} x {} x {} on {} threads", seed, matrices, rows, depth, columns, threads));

    const Tensor a = random_tensor(f32, {matrices, rows, depth}, -4, 4, seed).cast(i32).cast(f32);
    const Tensor b = random_tensor(f32, {matrices, depth, columns}, -4, 4, seed + 100).cast(i32).cast(f32);
    const Tensor stored_a = transposes_a ? a.transpose({0, 2, 1}).clone() : a;
    const Variable x = input("x", {f32, {stored_a.shape().begin(), stored_a.shape().end()}});
    const Variable y = input("y", {f32, {matrices, depth, columns}});
    const Variable left = transposes_a ? transpose(x, {0, 2, 1}) : x;
    const Variable product = matmul(left, is_b_stored ? constant(b.reshape({depth, columns})) : y);
    Executor executor(Program(Function({x, y}, {product})), {.threads = threads});
    const auto run = [&](const Tensor& first) { return executor.run({first, b})[0].data().to_vector<float>(); };

    std::vector<double> r(columns);
    for (double& weight : r) weight = static_cast<double>(dice(1, 1000));
    const std::vector<float> c = run(stored_a);
    for (int64_t i = 0; i < matrices; ++i) {
      const std::vector<double> br = weighted_rows(b.data<float>() + i * depth * columns, depth, r);
      ASSERT_EQ(weighted_rows(&c[i * rows * columns], rows, r),
                weighted_rows(a.data<float>() + i * rows * depth, rows, br));
    }
    const Tensor inexact = random_tensor(f32, stored_a.shape(), -1, 1, seed);
    const std::vector<float> once = run(inexact);
    for (int again = 0; again < 3; ++again) ASSERT_TRUE(run(inexact) == once);
  }
}

}  // namespace
}  // namespace weft::test
