#include <algorithm>

#include "weft/tests/cuda/fixture.h"
#include "weft/tests/support/backend_check.h"

namespace weft::test {
namespace {

class GpuOperator : public OnGpu, public testing::WithParamInterface<OperatorCase> {};

TEST_P(GpuOperator, MatchesReference) {
  OperatorCase entry = GetParam();
  // The double is slow, and a large case is about the launch geometry, which the dtype does not change.
  const auto is_large = [](const InputSpec& spec) { return element_count(spec.shape) > 20'000; };
  if (double_counters() != nullptr && std::ranges::any_of(entry.inputs, is_large)) entry.expect.dtypes.resize(1);
  expect_matches_reference(entry, {.device = gpu}, {.seed = 7});
}

INSTANTIATE_TEST_SUITE_P(Table, GpuOperator, testing::ValuesIn(operator_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
