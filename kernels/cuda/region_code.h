#pragma once

// Internal: a fused region printed as CUDA C++.

#include <string>
#include <vector>

#include "weft/graph/region.h"
#include "weft/kernels/cuda/iteration.h"

namespace weft::cuda {

// The `Totals` and `visit` that device/map.cuh and device/reduce.cuh need. There is an Access for each input, and then
// one for each result.
std::string region_code(const Region& region, const std::vector<Access>& accesses);

}  // namespace weft::cuda
