#pragma once

// Internal: the `optimizer` and `schedule` tables of a config.

#include "weft/training/config/setting.h"
#include "weft/training/fit.h"

namespace weft {

Optimizer read_optimizer(const Setting& table);
// Of the same table. Empty for none.
GradientTransform read_clipping(const Setting& table);

// Sets what decides the rate. `fit.epochs` is already set.
void read_schedule(const Setting& table, FitOptions& fit);

}  // namespace weft
