#pragma once

// A grid of CUDA threads on one host thread. Kernels reach it through shim.cuh.

namespace cuda_double {

struct Dimensions {
  unsigned x = 1;
  unsigned y = 1;
};

struct Position {
  Dimensions thread;
  Dimensions block;
  Dimensions grid;
};

extern Position position;  // Of the thread that is running.

void synchronize_block();
// Gives the `value` of the warp's thread whose lane differs by the bits of `mask`.
unsigned long long exchange_in_warp(unsigned long long value, int mask);

// The blocks run last to first, and each warp as far as it can before the next. A barrier that only some threads
// reach is a Misuse.
void run_grid(void (*kernel)(const void* parameters), const void* parameters, Dimensions grid, unsigned block_size);

}  // namespace cuda_double
