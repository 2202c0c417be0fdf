#pragma once

#include "weft/runtime/executor.h"
#include "weft/tests/support/operator_cases.h"

namespace weft::test {

// Expects an Executor on `compile.device` to agree with `reference::evaluate` in each dtype of the case: on the values,
// also with constant operands, and on the gradients; for dense, misaligned and strided inputs; and with NaN and
// infinity among them. The case sets the mode.
void expect_matches_reference(const OperatorCase& operator_case, const CompileOptions& compile = {},
                              const ExecutorOptions& execute = {});

// A sample of that, from one program and one run: the values and gradients in the first dtype, for dense inputs.
void expect_sample_matches_reference(const OperatorCase& operator_case, const CompileOptions& compile,
                                     const ExecutorOptions& execute);

}  // namespace weft::test
