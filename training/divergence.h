#pragma once

// Internal: finding where a loss that is not finite comes from.

#include <cstdint>

#include "weft/training/trainer.h"

namespace weft {

// An int64 scalar that fails a run in which `loss` is not finite. On the CPU such a run changes no Parameter.
Variable finite_guard(const Variable& loss);

// Computes `loss`, which is specialized for training, as that step would, counted from 1. If it is not finite, this
// throws an error that names the first node that is not. It returns if it is, or if the run fails for another reason.
void throw_if_diverges(const Variable& loss, const Batch& batch, const TrainerOptions& options, int64_t step);

}  // namespace weft
