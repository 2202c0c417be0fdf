#include "weft/tests/support/random_graph.h"

#include <gtest/gtest.h>

#include <array>

namespace weft::test {
namespace {

using RandomGraphs = testing::TestWithParam<uint64_t>;

TEST_P(RandomGraphs, MatchReferenceWithAndWithoutOptimizing) {
  // Most are float32, which has the most kernels and rewrites.
  const DType dtype = GetParam() % 4 == 0 ? f64 : f32;
  const int threads = std::array{2, 3, 7, 16, 2}[GetParam() % 5];
  for (const bool optimize : {false, true}) {
    SCOPED_TRACE(optimize ? "optimized" : "not optimized");
    expect_random_graph_matches_reference(GetParam(), dtype, {.optimize = optimize}, {.threads = threads});
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphs, testing::Range<uint64_t>(0, 200));

}  // namespace
}  // namespace weft::test
