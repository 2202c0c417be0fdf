#include <algorithm>

#include "weft/tests/cuda/fixture.h"
#include "weft/tests/support/backend_check.h"

namespace weft::test {
namespace {

class GpuOperator : public OnGpu, public testing::WithParamInterface<OperatorCase> {};

// These are made of kernels that other cases cover, and in full they would bring thousands more to compile.
bool is_composed(const OperatorCase& entry) {
  if (entry.name == "sequence_reductions") return false;
  return entry.name.starts_with("cond_") || entry.name.starts_with("while_") ||
         std::ranges::any_of(entry.inputs, [](const InputSpec& spec) { return spec.lengths.has_value(); });
}

TEST_P(GpuOperator, MatchesReference) {
  OperatorCase entry = GetParam();
  // The double is slow, and a large case is about the launch geometry, which the dtype does not change.
  const auto is_large = [](const InputSpec& spec) { return element_count(spec.shape) > 20'000; };
  if (double_counters() != nullptr && std::ranges::any_of(entry.inputs, is_large)) entry.expect.dtypes.resize(1);
  const bool is_sampled = double_counters() != nullptr && is_composed(entry);
  (is_sampled ? expect_sample_matches_reference : expect_matches_reference)(entry, {.device = gpu}, {.seed = 7});
}

INSTANTIATE_TEST_SUITE_P(Table, GpuOperator, testing::ValuesIn(operator_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
