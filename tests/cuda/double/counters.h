#pragma once

#include <cstdint>

namespace cuda_double {

// What the double has been asked so far. It exports one as `cuda_double_counters`.
struct Counters {
  int64_t modules_loaded = 0;
  int64_t kernel_launches = 0;  // Captured ones included.
  int64_t graph_launches = 0;
  int64_t host_waits = 0;
};

}  // namespace cuda_double

extern "C" cuda_double::Counters cuda_double_counters;
